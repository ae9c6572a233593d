#include "tracker/shim/session/pacer.h"

#include <gmock/gmock.h>

#include <functional>
#include <vector>

namespace vramtrace::session {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::SizeIs;

constexpr Pacer::Duration kGraphCost = 500ms;
constexpr uint64_t kMiB = 1 << 20;

uint64_t Steady(int fold) { return kMiB * (fold + 1); }

// The folds, from 0, that get a graph.
std::vector<int> Graphs(int folds, Pacer::Duration length,
                        const std::function<uint64_t(int)>& live = Steady, uint32_t every = 0) {
  Pacer pacer(every);
  std::vector<int> graphs;
  for (int fold = 0; fold < folds; ++fold) {
    const format::Usage usage{.live = live(fold)};
    if (pacer.EndFold(length, {&usage, 1}) == Pacer::Due::kNothing) continue;
    graphs.push_back(fold);
    pacer.AddGraph(kGraphCost);
  }
  return graphs;
}

TEST(Pacer, FewFoldsAllHaveGraphs) {
  EXPECT_THAT(Graphs(5, 1ms), SizeIs(5));
  EXPECT_THAT(Graphs(10, 100ms), SizeIs(10));
  EXPECT_THAT(Graphs(16, 1s), SizeIs(16));
}

TEST(Pacer, LongFoldsAllHaveGraphs) { EXPECT_THAT(Graphs(1000, 6s), SizeIs(1000)); }

TEST(Pacer, AThousandShortFoldsSpendUnderATenthEvenIfTheirGrowthIsErratic) {
  const auto erratic = [](int fold) { return kMiB * (fold % 7) * fold; };
  for (const Pacer::Duration length : {50ms, 200ms, 1000ms}) {
    for (const auto& graphs : {Graphs(1000, length), Graphs(1000, length, erratic)}) {
      const Pacer::Duration spent = kGraphCost * (std::ssize(graphs) + 1);  // And one at exit.
      EXPECT_LT(spent, (spent + length * 1000) / 10);
    }
  }
}

TEST(Pacer, ALateLeakOrAJumpInGrowthGetsAGraphInItsSecondFold) {
  const auto late = [](int fold) { return fold < 300 ? kMiB : 4 * Steady(fold - 300); };
  EXPECT_THAT(Graphs(400, 50ms, late), ElementsAre(0, 1, 2, 3, 4, 301));
  const auto jump = [&](int fold) { return Steady(fold) + late(fold); };
  EXPECT_THAT(Graphs(400, 50ms, jump), Contains(301));
}

TEST(Pacer, AGivenSpacingIgnoresTime) {
  EXPECT_THAT(Graphs(100, 1us, Steady, 1), SizeIs(100));
  EXPECT_THAT(Graphs(
                  25, 1h, [](int) { return 0; }, 10),
              ElementsAre(0, 10, 20));
}

}  // namespace
}  // namespace vramtrace::session
