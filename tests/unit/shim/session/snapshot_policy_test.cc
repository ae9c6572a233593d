// When snapshots are taken, as docs/folds.md and docs/oom.md promise. Folds count from 0 here.
#include "tracker/shim/session/snapshot_policy.h"

#include <gmock/gmock.h>

#include <functional>
#include <vector>

namespace vramtrace::session {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::SizeIs;
using Level = std::function<uint64_t(int fold)>;

constexpr Clock::duration kPause = 50ms;
constexpr Clock::duration kSearch = 450ms;
constexpr uint64_t kMiB = 1 << 20;

uint64_t Flat(int /*fold*/) { return kMiB; }
uint64_t Steady(int fold) { return kMiB * (fold + 1); }
uint64_t LeaksFrom300(int fold) { return fold < 300 ? 0 : 4 * Steady(fold - 300); }

// A program in which each full snapshot costs half a second.
class Program {
 public:
  explicit Program(uint32_t graph_every = 0) : policy_(graph_every) {}

  // Works for a while, and then has the event.
  SnapshotKind After(Clock::duration work, SnapshotPolicy::Event event) {
    event.time = now_ += work;
    if (event.occasion == Occasion::kMarkedFold || event.occasion == Occasion::kFoundFold)
      event.fold_length = work;
    const SnapshotKind kind = policy_.Decide(event);
    if (kind == SnapshotKind::kFull) {
      policy_.Charge(event.occasion, kPause, kSearch);
      now_ += kPause;
    }
    return kind;
  }

  // Returns which of so many events get a full snapshot. OOMs are all in one fold.
  std::vector<int> Run(Occasion occasion, int count, Clock::duration work,
                       const Level& level = Steady) {
    std::vector<int> full;
    for (int i = 0; i < count; ++i) {
      const format::Usage usage{.live = level(i)};
      const uint32_t fold = occasion == Occasion::kOom ? 1 : i + 1;
      if (After(work, {.occasion = occasion, .fold = fold, .usage = {&usage, 1}}) ==
          SnapshotKind::kFull)
        full.push_back(i);
    }
    return full;
  }

  // Of the time so far.
  double ShareOf(const std::vector<int>& snapshots) const {
    return std::chrono::duration<double>(kPause + kSearch) * snapshots.size() /
           now_.time_since_epoch();
  }

 private:
  SnapshotPolicy policy_;
  Clock::time_point now_;
};

TEST(MarkedFolds, TheFirstFiveAlwaysHaveGraphs) {
  EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 16, 1ms), ElementsAre(0, 1, 2, 3, 4));
}

TEST(MarkedFolds, UpToSixteenMaySpendTheTimeOfFiftyFolds) {
  EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 16, 100ms), SizeIs(10));
  EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 20, 1s), SizeIs(16));
}

TEST(MarkedFolds, OneThatLastsTwelveTimesAsLongAsAGraphHasOne) {
  EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 1000, 6s), SizeIs(1000));
}

TEST(MarkedFolds, ShortOnesSpendATwentiethOfTheTimeEvenIfTheirGrowthIsErratic) {
  const auto erratic = [](int fold) { return kMiB * (fold % 7) * fold; };
  for (const Clock::duration length : {50ms, 200ms, 1000ms}) {
    for (const Level& level : {Level(Steady), Level(erratic)}) {
      Program program;
      EXPECT_NEAR(program.ShareOf(program.Run(Occasion::kMarkedFold, 10000, length, level)),
                  1.0 / 20, 0.002);
    }
  }
}

TEST(MarkedFolds, NewOrFasterGrowthGetsOneGraphInItsSecondFold) {
  const auto faster = [](int fold) { return Steady(fold) + LeaksFrom300(fold); };
  for (const Level& level : {Level(LeaksFrom300), Level(faster)}) {
    EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 400, 50ms, level),
                ElementsAre(0, 1, 2, 3, 4, 301));
  }
}

TEST(MarkedFolds, NewGrowthGetsTwoFreeGraphsAndThenATwelfthOfTheTime) {
  const auto three_leaks = [](int fold) {
    return LeaksFrom300(fold + 270) + 4 * LeaksFrom300(fold + 250) + 16 * LeaksFrom300(fold + 230);
  };
  std::vector<int> graphs = Program().Run(Occasion::kMarkedFold, 150, 1s, three_leaks);
  graphs.erase(graphs.begin(), graphs.begin() + 16);
  // The 18 graphs before the last took 9 s, which is a twelfth of 108.
  EXPECT_THAT(graphs, ElementsAre(31, 51, 107));
}

TEST(MarkedFolds, OneStepUpIsNotGrowth) {
  const auto step = [](int fold) { return fold < 300 ? 0 : 100 * kMiB; };
  EXPECT_THAT(Program().Run(Occasion::kMarkedFold, 400, 50ms, step), SizeIs(5));
}

TEST(MarkedFolds, TheOthersGetADeltaAsDoesAShortOneWhoseBlocksNeedNoGraph) {
  Program program;
  program.Run(Occasion::kMarkedFold, 16, 1ms);
  SnapshotPolicy::Event event{.occasion = Occasion::kMarkedFold};
  EXPECT_EQ(program.After(1ms, event), SnapshotKind::kDelta);
  program.After(1h, {});  // Time enough for any budget.
  program.After(0s, event);
  event.needs_graph = false;
  EXPECT_EQ(program.After(1ms, event), SnapshotKind::kDelta);
  EXPECT_EQ(program.After(1s, event), SnapshotKind::kFull);
}

TEST(FoundFolds, TheFirstEightHaveSnapshotsAndTheOthersATwentiethOfTheTime) {
  EXPECT_THAT(Program().Run(Occasion::kFoundFold, 100, 1ms), SizeIs(8));
  Program program;
  EXPECT_NEAR(program.ShareOf(program.Run(Occasion::kFoundFold, 1000, 1s)), 1.0 / 20, 0.002);
}

TEST(Folds, GraphEveryReplacesTheRulesAboutTime) {
  for (const Occasion occasion : {Occasion::kMarkedFold, Occasion::kFoundFold}) {
    EXPECT_THAT(Program(1).Run(occasion, 100, 1us), SizeIs(100));
    EXPECT_THAT(Program(10).Run(occasion, 25, 1h, Flat), ElementsAre(0, 10, 20));
  }
  EXPECT_THAT(Program(1000).Run(Occasion::kMarkedFold, 400, 1h, LeaksFrom300), ElementsAre(0, 301));
}

TEST(Folds, AnEssentialOneIsTakenWhateverHasBeenSpent) {
  for (const Occasion occasion : {Occasion::kMarkedFold, Occasion::kFoundFold}) {
    Program program;
    program.Run(occasion, 100, 1ms);
    EXPECT_EQ(program.After(1ms, {.occasion = occasion, .fold = 101, .is_essential = true}),
              SnapshotKind::kFull);
  }
}

TEST(Steps, TheFirstThreeHaveSnapshotsAndTheOthersATwentiethOfTheTime) {
  EXPECT_THAT(Program().Run(Occasion::kStep, 5, 1s), ElementsAre(0, 1, 2));
  EXPECT_THAT(Program().Run(Occasion::kStep, 5, 10s), SizeIs(5));
}

TEST(Ooms, AfterTheFirstSecondTheyGetAFiftiethOfTheTime) {
  EXPECT_THAT(Program().Run(Occasion::kOom, 100, 1ms), ElementsAre(0, 1, 2));
  Program program;
  EXPECT_NEAR(program.ShareOf(program.Run(Occasion::kOom, 10000, 1s)), 1.0 / 50, 0.002);
}

TEST(Ooms, TheFirstOfAFoldMayCostMore) {
  Program program;
  program.Run(Occasion::kOom, 100, 1ms);
  EXPECT_EQ(program.After(1ms, {.occasion = Occasion::kOom, .fold = 2}), SnapshotKind::kFull);
  EXPECT_EQ(program.After(1ms, {.occasion = Occasion::kOom, .fold = 2}), SnapshotKind::kNone);
}

TEST(Occasions, ARequestIsNeverRefusedAndUsesNoOtherBudget) {
  Program program;
  EXPECT_THAT(program.Run(Occasion::kRequest, 100, 1us), SizeIs(100));
  EXPECT_THAT(program.Run(Occasion::kOom, 100, 1ms), SizeIs(3));
}

}  // namespace
}  // namespace vramtrace::session
