// Reads the file that --timing records.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/common/format/timing.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::run {

struct TimingFile {
  bool is_complete() const { return end == format::FileEnd::kComplete; }

  format::Snapshot names;  // With the process and the notes.
  std::vector<format::Slice> slices;
  format::FileEnd end = format::FileEnd::kOpen;
};

// Gives it its names, and saves them in it if it can.
absl::StatusOr<TimingFile> LoadTiming(Loader& loader, const std::string& path);

}  // namespace vramtrace::run
