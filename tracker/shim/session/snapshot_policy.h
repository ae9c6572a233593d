// Decides, for every occasion, whether it gets a snapshot and whether that gets a holder graph. A
// graph costs a pause and a search on another core, so each occasion has a budget of time. The
// policy reads no clock: it is told the time, and what each snapshot cost. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "tracker/common/format/records.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::session {

using Clock = std::chrono::steady_clock;
using format::Occasion;

enum class SnapshotKind : uint8_t {
  kNone,
  kDelta,  // No graph, and only what changed since the last fold. The least that a marked one gets.
  kFull,   // A file that stands alone, with a graph if any block needs one.
};

class SnapshotPolicy {
 public:
  struct Event {
    Occasion occasion = Occasion::kRequest;
    Clock::time_point time = Clock::now();
    uint32_t fold = 0;  // The id of the found fold that ends, or for an OOM of the latest fold.
    Clock::duration fold_length{};
    bool is_essential = false;  // The fold is a loop's first or last, or ends at exit.
    // For a marked fold.
    std::span<const format::Usage> usage;
    bool needs_graph = true;
  };

  static SnapshotPolicy& Get();
  SnapshotPolicy();
  // `graph_every` is --graph-every, or 0 to space graphs by time.
  explicit SnapshotPolicy(uint32_t graph_every) : graph_every_(graph_every) {}

  SnapshotKind Decide(const Event& event);

  // Call after each full snapshot. `search` is the time that it takes beside the program.
  void Charge(Occasion occasion, Clock::duration pause, Clock::duration search);

 private:
  // What one occasion's snapshots have cost since its first event.
  struct Account {
    std::optional<Clock::time_point> start;
    Clock::time_point resumed;  // When the program went on after the last event.
    Clock::duration spent{};
    Clock::duration last_cost{};
    uint32_t snapshots = 0;
  };
  struct DeviceHistory {
    std::vector<uint64_t> levels;  // Of the latest marked folds.
    uint64_t explained = 0;        // The growth for each fold when the last graph was taken.
  };

  SnapshotKind DecideMarkedFold(const Event& event, const Account& account)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasUnexplainedGrowth(std::span<const format::Usage> usage)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint32_t graph_every_;
  Mutex mutex_;
  std::map<Occasion, Account> accounts_ ABSL_GUARDED_BY(mutex_);
  std::map<format::Device, DeviceHistory> devices_ ABSL_GUARDED_BY(mutex_);
  uint32_t marked_folds_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t graphs_for_growth_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t fold_of_last_oom_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace vramtrace::session
