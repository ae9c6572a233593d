// Looks at folders without exceptions.
#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/common/format/writing_lock.h"

namespace vramtrace::run {

inline bool Exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// Waits for one that is being written.
inline bool HasSnapshot(const std::filesystem::path& path) {
  format::AwaitSnapshot(path);
  return Exists(path);
}

inline bool IsFolder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

// In order of name.
inline absl::StatusOr<std::vector<std::filesystem::path>> Entries(
    const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> entries;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) return absl::NotFoundError(folder.string() + ": " + error.message());
  std::sort(entries.begin(), entries.end());
  return entries;
}

inline std::vector<std::filesystem::path> EntriesIfAny(const std::filesystem::path& folder) {
  return Entries(folder).value_or(std::vector<std::filesystem::path>());
}

}  // namespace vramtrace::run
