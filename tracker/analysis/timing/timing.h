// Where each fold's time went, and what limits it.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/result/result.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/common/format/timing.h"

namespace vramtrace::analysis {

enum Limit : uint8_t {
  kGpuLimit,
  kInputLimit,
  kLaunchLimit,
  kSyncLimit,
  kAllocatorLimit,
  kCpuLimit
};
inline constexpr std::array<const char*, 6> kLimitNames = {"gpu",  "input",     "launch",
                                                           "sync", "allocator", "cpu"};

// Parts of a time, by Limit, that add up to 1.
using Shares = std::array<double, kLimitNames.size()>;

struct DeviceTime {
  format::DeviceWork work;  // Warm-up included.
  double busy_share = 0;
  std::optional<double> median_seconds;
};

struct CostlyLine {
  SourceFrame frame;
  double share = 0;
};

// Of the card with the least room.
struct BatchRoom {
  format::Device device = 0;
  uint64_t peak = 0;
  uint64_t capacity = 0;
  double factor = 0;  // A batch up to this many times as large would fit.
  static constexpr double kLeastUsefulFactor = 1.25;  // Less is not worth retuning for.
  bool fits() const { return factor >= kLeastUsefulFactor; }
};

// The shares are of the time after warm-up, unless there is too little of that.
struct TimeResult {
  double wall_seconds = 0;
  double warm_up_seconds = 0;
  bool is_warm_up_left_out = true;
  double process_cpu_seconds = 0;
  double thread_cpu_seconds = 0;
  uint64_t steps = 0;

  Shares thread = {};         // What the training thread did, whether or not a GPU worked.
  std::optional<Shares> gpu;  // The busy share, and the idle time by its cause.
  double traced_share = 0;
  std::vector<DeviceTime> devices;

  uint32_t cores = 0;
  double core_load = 0;
  double core_delay = 0;  // The share in which the thread was ready, and had no core.
  bool are_cores_busy = false;

  std::optional<Limit> limit;
  Confidence confidence = Confidence::kLikely;
  std::string reason;  // What the limit means here, or why there is none.
  std::vector<CostlyLine> lines;
  std::string advice;
  std::optional<BatchRoom> batch;
  std::vector<std::string> remarks;
};

// One slice, for a timeline. Its times are microseconds.
struct TimeStretch {
  uint64_t begin = 0;
  uint64_t end = 0;
  Shares shares = {};  // TimeResult's `gpu` if `is_of_gpu`, and else its `thread`.
  bool is_of_gpu = false;
  std::map<format::Device, double> busy;
};

struct Timing {
  std::map<uint32_t, TimeResult> folds;  // By id.
  TimeResult overall;                    // Of all the folds, or of the run if none has ended.
  std::vector<TimeStretch> timeline;
};

// There must be a slice, and `names` has their stacks. Unless `is_whole`, later ones may be
// missing. `has_card` speaks for a process in which no fold ended. `failure_times` are those of the
// cards' failed allocations.
Timing AnalyzeTiming(std::vector<format::Slice> slices, const format::Snapshot& names,
                     const std::vector<format::Fold>& folds, bool is_whole = true,
                     bool has_card = false, const std::vector<uint64_t>& failure_times = {});

}  // namespace vramtrace::analysis
