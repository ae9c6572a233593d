// Where the fuzzers put a recording's file, and what they do with its report.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"
#include "tracker/common/format/chunk.h"

namespace vramtrace::fuzz {

// A private folder with a copy of each fixture's processes. It goes at exit.
const std::filesystem::path& Scratch();

void Write(const std::filesystem::path& path, std::string_view bytes);

// Writes the file's records anew, as `name` among the other files of the process that they are of.
// The paths in them are moved into the scratch folder, so that no other file is opened.
std::filesystem::path Plant(std::string_view file, format::FileKind kind, const char* name);

// Aborts if it is an error that names no file.
void CheckError(const absl::Status& status);

// Makes each report that needs only the result.
void LayOut(const absl::StatusOr<analysis::Result>& result);

// Makes the page and the exports, which replay the events.
void Draw(const std::filesystem::path& path, const absl::StatusOr<analysis::Result>& result);

}  // namespace vramtrace::fuzz
