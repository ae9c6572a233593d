#include "tracker/analysis/oom/fit.h"

#include <gtest/gtest.h>

#include <map>

namespace vramtrace::analysis {
namespace {

using format::BlockKind;

constexpr uint64_t kMiB = 1 << 20;

// A card of 1000 MiB, with sizes in MiB.
class Fit : public testing::Test {
 protected:
  void Segment(uint64_t size, uint32_t pool = 0, Cause cause = Cause::kWorkingSet) {
    next_tensor_ = next_segment_;
    Add({.address = next_segment_, .pool = pool, .kind = BlockKind::kPlain, .is_segment = true},
        size, cause);
    next_segment_ += size * kMiB;
  }
  void Tensor(uint64_t size, Cause cause = Cause::kWorkingSet) {
    Add({.address = next_tensor_}, size, cause);
    Gap(size);
  }
  void Gap(uint64_t size) { next_tensor_ += size * kMiB; }

  OomResult Ask(uint64_t size, uint64_t free) {
    oom_.requested = size * kMiB;
    oom_.total = 1000 * kMiB;
    oom_.free = static_cast<int64_t>(free * kMiB);
    OomResult result{.record = oom_};
    FindOomCause(
        blocks_, pools_, [&](const format::Block& block) { return causes_.at(block.id); }, result);
    return result;
  }

  format::Oom oom_;
  std::vector<format::Pool> pools_;

 private:
  void Add(format::Block block, uint64_t size, Cause cause) {
    block.id = blocks_.size() + 1;
    block.size = size * kMiB;
    causes_[block.id] = cause;
    blocks_.push_back(block);
  }

  std::vector<format::Block> blocks_;
  std::map<uint64_t, Cause> causes_;
  uint64_t next_segment_ = 1 << 30;
  uint64_t next_tensor_ = 0;
};

TEST_F(Fit, TheFirstCauseThatWouldDoWinsOverALargerOne) {
  Segment(600);
  Tensor(600, Cause::kRetained);
  Segment(300);
  Tensor(300, Cause::kCollectable);
  EXPECT_EQ(Ask(400, 100).cause, Cause::kCollectable);
  EXPECT_EQ(Ask(402, 100).cause, Cause::kRetained);
  EXPECT_TRUE(Ask(1000, 100).needs_several);
  EXPECT_EQ(Ask(1002, 100).cause, Cause::kWorkingSet);
}

TEST_F(Fit, ASmallLeftoverThatPinsALargeSegmentIsTheCause) {
  Segment(700);
  Tensor(2, Cause::kRetained);
  const OomResult result = Ask(800, 300);
  EXPECT_EQ(result.cause, Cause::kRetained);
  EXPECT_EQ(result.remedies.front().bytes, 700 * kMiB);
}

TEST_F(Fit, GarbageBesideALiveTensorHelpsOnlyThroughTheGapThatItOpens) {
  Segment(900);
  Tensor(200, Cause::kCollectable);
  Gap(100);
  Tensor(400);
  Tensor(200, Cause::kCollectable);
  EXPECT_EQ(Ask(300, 100).cause, Cause::kCollectable);
  const OomResult larger = Ask(350, 100);
  EXPECT_FALSE(larger.remedies.front().fits);
  EXPECT_TRUE(larger.needs_several);
}

TEST_F(Fit, ExpandableSegmentsHelpWithOneLargeGapAndNotWithManySmallOnes) {
  Segment(600);
  for (int i = 0; i < 30; ++i) {
    Tensor(10);
    Gap(10);
  }
  EXPECT_EQ(Ask(200, 0).cause, Cause::kFragmentation);
  EXPECT_FALSE(Ask(200, 0).would_expandable_help);
  Segment(400);
  Tensor(10);
  EXPECT_TRUE(Ask(200, 0).would_expandable_help);
}

TEST_F(Fit, AGraphsPoolIsNoFragmentationAndGoesWithTheFoldThatMadeIt) {
  pools_ = {{.id = 1, .kind = format::PoolKind::kGraph}};
  Segment(400, 1);
  EXPECT_EQ(Ask(300, 0).cause, Cause::kWorkingSet);
  Segment(400, 1, Cause::kRetained);
  EXPECT_EQ(Ask(300, 0).cause, Cause::kRetained);
}

TEST_F(Fit, ToTheDriversOtherCallersTheCacheIsAnotherAllocators) {
  oom_.source = format::OomSource::kDriver;
  Segment(900);
  const OomResult result = Ask(200, 100);
  EXPECT_EQ(result.cause, Cause::kOtherAllocator);
  EXPECT_EQ(result.remedies.size(), 1U);
}

TEST_F(Fit, OtherProcessesCountOnlyWhereTheRealCardWasTheLimit) {
  oom_.cards = {
      {.total = 1000 * kMiB, .free = 0, .own = 400 * kMiB, .neighbours = {{7, 600 * kMiB}}}};
  EXPECT_EQ(Ask(500, 0).cause, Cause::kOtherProcess);
  oom_.limit = format::OomLimit::kBudget;
  EXPECT_EQ(Ask(500, 0).cause, Cause::kWorkingSet);
}

TEST_F(Fit, AFailureThatTheFiguresDoNotBearOutIsDoubted) {
  EXPECT_EQ(Ask(100, 500).confidence, Confidence::kWeak);
}

}  // namespace
}  // namespace vramtrace::analysis
