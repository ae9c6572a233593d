// The small programs that `doctor` runs under the tracker. Each prints lines of NAME=VALUE, and in
// one fold leaves a block of kProbeBytes on each device that it can use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/result/result.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::cli {

inline constexpr uint64_t kProbeBytes = 2 << 20;

struct Probe {
  // Empty if it did not say.
  std::string Said(const std::string& name) const;
  // The one that has the probe's block, or null.
  const analysis::Finding* FindingOn(format::Device device) const;

  bool has_started = false;
  std::string failure;  // Why it did not exit with 0.
  std::map<std::string, std::string> said;
  std::vector<std::string> warnings;  // The shim's.
  std::optional<analysis::ProcessResult> result;
  format::SnapshotInfo info;
  std::vector<format::Card> cards;
};

// Each records into `scratch`. The shim must be in the environment.
Probe ProbeDriver(const std::filesystem::path& scratch);
Probe ProbePython(const std::string& python, const std::filesystem::path& scratch);

}  // namespace vramtrace::cli
