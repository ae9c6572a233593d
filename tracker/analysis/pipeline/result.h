// What an analysis concludes. Reports only lay it out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/leaks/finding.h"
#include "tracker/analysis/oom/ending.h"
#include "tracker/analysis/oom/pressure.h"
#include "tracker/common/forecast/forecast.h"

namespace vramtrace::analysis {

struct DeviceResult {
  format::Device device = 0;
  uint64_t allocated = 0;  // By LibTorch.
  uint64_t reserved = 0;
  uint64_t other = 0;  // From the driver, by anything else.
  std::optional<uint64_t> by_empty_cache;
  std::optional<uint64_t> by_gc_and_empty_cache;
  std::optional<int64_t> growth;
  std::optional<int64_t> growth_per_step;
  std::optional<forecast::Swing> swing;  // If so, `growth` is of the last fold alone.
  std::optional<Ledger> ledger;
  std::optional<forecast::Forecast> forecast;
  std::optional<forecast::Overlap> overlap;
};

struct ModelResult {
  std::string model;
  format::Device device = 0;
  int fold = 0;
  BytesByRole bytes = {};
};

struct Timing;    // See timing.h.
struct Imported;  // See imported.h.

struct ProcessResult {
  format::Process process;
  bool is_complete = true;
  bool is_diff = false;
  bool lacks_loop_variables = false;  // It is of a found fold whose graph was left out.
  std::string folder;                 // Of its snapshots.
  std::vector<format::Fold> folds;    // Those that ended.
  format::Steps steps;
  std::vector<DeviceResult> devices;
  std::vector<Finding> findings;  // Largest first.
  std::vector<ModelResult> models;
  std::vector<OomResult> ooms;  // In order. A long series keeps its first and its last.
  size_t oom_count = 0;
  size_t retries = 0;  // Allocations that failed, and fitted once their allocator had made room.
  std::vector<std::string> notes;
  std::optional<Ending> ending;  // If its log has no end.
  bool is_rank = false;          // It stands for its rank, and is not a child that inherited it.
  std::shared_ptr<const Timing> timing;      // If it ran with --timing.
  std::shared_ptr<const Imported> imported;  // If it is from one of PyTorch's snapshots.
};

// A process whose files could not be read, and the error.
struct Unreadable {
  format::Process process;  // As far as it is known.
  std::string folder;
  std::string error;
};

struct Result {
  std::vector<ProcessResult> processes;
  std::vector<std::string> notes;
  std::vector<Unreadable> unreadable;
  bool is_whole_job = false;  // It is of a run's folder, so a rank that it lacks is missing.
};

}  // namespace vramtrace::analysis
