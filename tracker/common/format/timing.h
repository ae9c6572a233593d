// What --timing records, in a log of its own. Unlike other records, these count in nanoseconds.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::format {

inline constexpr char kTimingFile[] = "timing.vrt";

// What the training thread was at.
enum class Doing : uint8_t {
  kComputing,
  kLaunching,       // Only of idle time: the gap between two pieces of the GPU's work was short.
  kLoading,         // Inside its DataLoader, making the batch itself.
  kAwaitingBatch,   // From the DataLoader's workers.
  kStartingLoader,  // Or stopping it.
  kSynchronizing,
  kReadingBack,  // A copy to the host, or the wait right after one.
  kUploading,    // The same to the device.
  kTuning,       // cuDNN is timing its algorithms.
  kAllocating,
  kFreeing,
  kEmptyingCache,
  // In C++, only the names on the stack can tell whether these two were in a data loader.
  kMaybeLoading,
  kMaybeAwaitingBatch,
};

struct Tally {
  Doing doing = Doing::kComputing;
  uint32_t stack = 0;
  uint64_t time = 0;  // Both are sums over samples, so only their proportions are meant.
  uint64_t idle = 0;  // The time with no GPU at work that is put down to this.
  VRAMTRACE_RECORD(60, doing, stack, time, idle)
};

struct DeviceWork {
  Device device = 0;
  uint64_t busy = 0;
  uint64_t launches = 0;
  std::vector<uint64_t> lengths;  // How many kernels fall in each of timing/slices.h's buckets.
  uint64_t pageable_in = 0;       // Bytes.
  uint64_t pinned_in = 0;
  uint64_t pageable_out = 0;
  uint64_t pinned_out = 0;
  uint64_t on_device = 0;       // Within it, or to another.
  uint64_t copying = 0;         // The summed lengths of the copies to and from the host.
  uint64_t communicating = 0;   // The same of NCCL's kernels, which run while they wait for a peer.
  uint64_t graph_launches = 0;  // Those of `launches` that were part of a CUDA graph.
  VRAMTRACE_RECORD(61, device, busy, launches, lengths, pageable_in, pinned_in, pageable_out,
                   pinned_out, on_device, copying, communicating, graph_launches)
};

// A stretch of the process's time. Slices are in order, and do not overlap.
struct Slice {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_cut = false;   // A fold may begin here, or a pause end.
  uint64_t time = 0;     // Its length, less the tracker's pauses.
  uint64_t watched = 0;  // The part of that for which the GPUs' work is known.
  uint64_t traced = 0;   // The part of `watched` that is not inferred from the steps before.
  uint64_t busy = 0;     // The part of `watched` in which any GPU worked.
  uint64_t warm_up = 0;  // The part of `time` with imports, compiling, tuning or new kernels.
  uint64_t steps = 0;
  uint64_t lost = 0;  // Pieces of work for which CUPTI had no times.
  uint64_t process_cpu = 0;
  uint64_t thread_cpu = 0;
  uint64_t delayed = 0;  // The thread was ready, and had no core.
  uint64_t loaded = 0;   // The time, weighted by the busy share of the cores that it may use.
  uint32_t cores = 0;
  bool sees_waits = false;  // The calls that wait for the driver go through the shim.
  std::vector<Tally> tallies;
  std::vector<DeviceWork> devices;
  VRAMTRACE_RECORD(62, begin, end, is_cut, time, watched, traced, busy, warm_up, steps, lost,
                   process_cpu, thread_cpu, delayed, loaded, cores, sees_waits, tallies, devices)
};

}  // namespace vramtrace::format
