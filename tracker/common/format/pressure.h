// What the tracker records about a card as a whole, and about allocations that failed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::format {

// Another process on the card.
struct Neighbour {
  uint32_t pid = 0;  // As NVML gives it, which in a container may be the host's.
  uint64_t bytes = 0;
  std::string name;
  VRAMTRACE_RECORD(16, pid, bytes, name)
};

// One reading of a card on which the process has a context. A figure that is not known is -1.
struct Card {
  Device device = 0;
  std::string name;
  int32_t index = -1;  // Its number in nvidia-smi.
  int64_t total = -1;  // What CUDA can use. These three are the real card's, whatever the budget.
  int64_t free = -1;
  int64_t own = -1;      // The process's figure in nvidia-smi.
  uint64_t context = 0;  // Measured around the calls that make contexts, streams and kernels.
  uint32_t context_stack = 0;
  bool is_used = false;  // The process has allocated on it, or run a kernel.
  std::vector<Neighbour> neighbours;
  std::string gap;  // Why there are no figures by process, or empty.
  VRAMTRACE_RECORD(17, device, name, index, total, free, own, context, context_stack, is_used,
                   neighbours, gap)
};

enum class OomSource : uint8_t {
  kTorch,    // One of LibTorch's allocators gave up.
  kDriver,   // The driver refused an allocation, or had no room for a context or a kernel.
  kLibrary,  // LibTorch passed on such an error from cuBLAS, cuDNN or the runtime.
};

enum class OomLimit : uint8_t {
  kDevice,
  kBudget,    // VRAMTRACE_BUDGET.
  kFraction,  // torch.cuda.set_per_process_memory_fraction().
};

// In the log, a second record with the same id replaces the first.
struct Oom {
  uint32_t id = 0;
  uint64_t time = 0;
  Device device = 0;
  uint64_t requested = 0;  // 0 if it is not known.
  uint32_t stack = 0;
  uint64_t end_block = 0;  // Every block so far has a lower id.
  OomSource source = OomSource::kTorch;
  OomLimit limit = OomLimit::kDevice;
  int64_t total = -1;  // Under that limit, or -1.
  int64_t free = -1;
  std::vector<Card> cards;  // The device's, if it is a card.
  std::string snapshot;     // A file in the same folder, or empty. Only a few are kept.
  bool is_retry = false;    // The caller then made room, asked again, and got it.
  VRAMTRACE_RECORD(18, id, time, device, requested, stack, end_block, source, limit, total, free,
                   cards, snapshot, is_retry)
};

}  // namespace vramtrace::format
