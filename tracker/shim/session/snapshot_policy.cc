#include "tracker/shim/session/snapshot_policy.h"

#include "tracker/common/forecast/growth.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/settings.h"

namespace vramtrace::session {
namespace {

using namespace std::chrono_literals;
using forecast::FirstPeriod;

// The first `free_count` snapshots are always taken. Later ones are taken while all so far have
// cost less than `free_time` plus the elapsed time divided by `divisor`.
struct TimeBudget {
  bool Allows(uint32_t number, Clock::duration spent, Clock::duration elapsed) const {
    return number <= free_count || spent < free_time + elapsed / divisor;
  }

  uint32_t free_count;
  Clock::duration free_time;
  int divisor;
};

constexpr int kRoutineDivisor = 20;  // 5% is within the noise of most programs' run time.
// Five is the usual cross-validation.
constexpr TimeBudget kMarkedFoldBudget{5, 0s, kRoutineDivisor};
// More, since a found fold with no snapshot has no delta file either.
constexpr TimeBudget kFoundFoldBudget{8, 0s, kRoutineDivisor};
// One rise may be harmless, and two more show a holder that gains again.
constexpr TimeBudget kStepBudget{3, 0s, kRoutineDivisor};
// New growth is what the user is looking for, so it may cost more than routine.
constexpr TimeBudget kNewGrowthBudget{2, 0s, 12};
// A search for a batch size fails by the hundred, each time for the same reason.
constexpr TimeBudget kOomBudget{2, 1s, 50};
// The first failure of a fold is likelier to have a new cause.
constexpr TimeBudget kFirstOomOfFoldBudget{0, 10s, 10};

// A run of a few folds is over before a share of its time pays for their graphs. So this many may
// spend in advance the time of so many folds, which is what a run of a thousand would allow.
constexpr uint32_t kFewFolds = 16;
constexpr int kFoldsInAdvance = 1000 / kRoutineDivisor;
// A fold that lasts this many times as long as a graph pays for its own.
constexpr int kFoldTimePerGraphTime = 12;
// Beside a fold this long a full file costs nothing, even if no block needs a graph.
constexpr auto kLongFold = 1s;

// Two gains in a row, so that the graph shows which holder piles up.
constexpr size_t kLevelsOfNewGrowth = 3;
// Each must exceed the growth that the last graph explains by this much, and by a quarter.
constexpr uint64_t kLeastNewGrowth = 1 << 20;
constexpr uint64_t kGrowthToleranceDivisor = 4;

}  // namespace

SnapshotPolicy& SnapshotPolicy::Get() { return PerProcess<SnapshotPolicy>(); }

SnapshotPolicy::SnapshotPolicy() : SnapshotPolicy(GetSettings().graph_every) {}

SnapshotKind SnapshotPolicy::Decide(const Event& event) {
  const MutexLock lock(mutex_);
  Account& account = accounts_[event.occasion];
  if (!account.start) account.start = account.resumed = event.time - event.fold_length;
  const auto is_within = [&](const TimeBudget& budget, uint32_t number) {
    return budget.Allows(number, account.spent, event.time - *account.start);
  };
  bool is_due = true;
  switch (event.occasion) {
    case Occasion::kMarkedFold: {
      const SnapshotKind kind = DecideMarkedFold(event, account);
      account.resumed = event.time;
      return kind;
    }
    case Occasion::kFoundFold:
      is_due = event.is_essential || (graph_every_ != 0 ? (event.fold - 1) % graph_every_ == 0
                                                        : is_within(kFoundFoldBudget, event.fold));
      break;
    case Occasion::kStep:
      is_due = is_within(kStepBudget, account.snapshots + 1);
      break;
    case Occasion::kOom:
      is_due = is_within(kOomBudget, account.snapshots + 1) ||
               (event.fold != fold_of_last_oom_ &&
                is_within(kFirstOomOfFoldBudget, account.snapshots + 1));
      if (is_due) fold_of_last_oom_ = event.fold;
      break;
    default:  // Somebody asked for it, or it is the last chance.
      break;
  }
  return is_due ? SnapshotKind::kFull : SnapshotKind::kNone;
}

SnapshotKind SnapshotPolicy::DecideMarkedFold(const Event& event, const Account& account) {
  const bool has_new_growth = HasUnexplainedGrowth(event.usage);
  const Clock::duration elapsed = event.time - *account.start;
  const Clock::duration work = event.time - account.resumed;
  const uint32_t number = ++marked_folds_;  // Not its id: a notebook's cells have ids too.
  const bool is_few = number <= kFewFolds;
  const bool is_due = graph_every_ != 0
                          ? (number - 1) % graph_every_ == 0
                          : kMarkedFoldBudget.Allows(number, account.spent, elapsed) ||
                                (is_few && account.spent < work * kFoldsInAdvance) ||
                                work >= account.last_cost * kFoldTimePerGraphTime;
  const bool is_worth_file = event.needs_graph || graph_every_ != 0 || is_few || work >= kLongFold;
  if (event.is_essential || (is_due && is_worth_file)) return SnapshotKind::kFull;

  // --graph-every replaces the rules about time, and so leaves only the free graphs.
  if (!has_new_growth || !event.needs_graph ||
      !kNewGrowthBudget.Allows(graphs_for_growth_ + 1, account.spent,
                               graph_every_ != 0 ? Clock::duration() : elapsed))
    return SnapshotKind::kDelta;
  ++graphs_for_growth_;
  return SnapshotKind::kFull;
}

bool SnapshotPolicy::HasUnexplainedGrowth(std::span<const format::Usage> usage) {
  bool has_growth = false;
  for (const format::Usage& now : usage) {
    auto& [levels, explained] = devices_[now.device];
    if (levels.size() == kLevelsOfNewGrowth) levels.erase(levels.begin());
    levels.push_back(now.live);
    if (levels.size() < kLevelsOfNewGrowth) continue;
    // Takes the expected slope out, by raising the earlier levels.
    const uint64_t slope = explained + explained / kGrowthToleranceDivisor + kLeastNewGrowth - 1;
    const uint64_t rest[kLevelsOfNewGrowth] = {levels[0] + 2 * slope, levels[1] + slope, levels[2]};
    has_growth |= forecast::MeasureGrowth(rest, FirstPeriod::kHasOneTimeCosts).piles_up;
  }
  return has_growth;
}

void SnapshotPolicy::Charge(Occasion occasion, Clock::duration pause, Clock::duration search) {
  const MutexLock lock(mutex_);
  Account& account = accounts_[occasion];
  ++account.snapshots;
  account.last_cost = pause + search;
  account.spent += account.last_cost;
  account.resumed += pause;
  if (occasion != Occasion::kMarkedFold) return;
  for (auto& [device, history] : devices_) {
    const forecast::Growth growth = MeasureGrowth(history.levels, FirstPeriod::kHasOneTimeCosts);
    history.explained = growth.piles_up ? growth.mean : 0;
  }
}

}  // namespace vramtrace::session
