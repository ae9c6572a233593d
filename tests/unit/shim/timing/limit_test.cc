#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tracker/analysis/timing/timing.h"
#include "tracker/common/format/slices.h"
#include "tracker/report/text/timing.h"

namespace vramtrace::analysis {
namespace {

using format::Doing;
using format::Slice;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kPercent = 10 * timing::kMillisecond;
constexpr uint64_t kGib = uint64_t{1} << 30;

// One second, whose GPU is busy for all but these percents.
Slice Second(const std::map<Doing, uint64_t>& idle) {
  Slice slice{.end = timing::kSecond, .time = timing::kSecond, .cores = 8, .sees_waits = true};
  slice.watched = slice.traced = slice.busy = slice.thread_cpu = slice.time;
  for (const auto& [doing, percent] : idle) {
    slice.tallies.push_back({doing, 0, percent * kPercent, percent * kPercent});
    slice.busy -= percent * kPercent;
  }
  slice.devices = {{.busy = slice.busy, .launches = 1000}};
  return slice;
}

TimeResult Judged(std::vector<Slice> slices, uint64_t peak = kGib, uint32_t retries = 0) {
  uint64_t time = 0;
  for (Slice& slice : slices) {
    slice.begin = time;
    slice.end = time += slice.time;
  }
  const format::Fold fold{.id = 1,
                          .end_time = time / timing::kMicrosecond,
                          .end_block = 1,
                          .usage = {{.peak = peak, .capacity = 10 * kGib}},
                          .retries = retries};
  return AnalyzeTiming(slices, {}, {fold}).folds.at(1);
}

TEST(Limit, IsTheLargestCauseOfIdleTime) {
  for (const auto& [doing, limit] : {std::pair(Doing::kAwaitingBatch, kInputLimit),
                                     {Doing::kLaunching, kLaunchLimit},
                                     {Doing::kUploading, kSyncLimit},
                                     {Doing::kEmptyingCache, kAllocatorLimit}}) {
    const TimeResult time = Judged({Second({{doing, 50}, {Doing::kComputing, 10}})});
    EXPECT_EQ(time.limit, limit);
    EXPECT_EQ(time.confidence, Confidence::kLikely);
    EXPECT_NEAR(time.gpu.value_or(Shares{})[limit], 0.5, 1e-9);
  }
}

TEST(Limit, IsTheGpuWhereNoCauseIsWorthRemoving) {
  EXPECT_EQ(Judged({Second({{Doing::kLoading, 14}})}).limit, kGpuLimit);
  EXPECT_EQ(Judged({Second({{Doing::kLoading, 14}, {Doing::kLaunching, 14}})}).limit, kGpuLimit);
  EXPECT_EQ(Judged({Second({{Doing::kLoading, 28}})}).limit, kInputLimit);
}

TEST(Limit, IsACauseWorthRemovingHoweverBusyTheGpuIs) {
  EXPECT_EQ(Judged({Second({{Doing::kLoading, 16}})}).limit, kInputLimit);
}

TEST(Limit, ACloseSecondIsSaid) {
  const TimeResult time = Judged({Second({{Doing::kLoading, 41}, {Doing::kLaunching, 39}})});
  EXPECT_EQ(report::TimingHeadline(time),
            "The GPU is busy 20% of the time. The limit is perhaps input: the training thread "
            "makes each batch itself.");
  EXPECT_THAT(time.remarks, Contains("Nearly as much time goes to `launch`."));
}

TEST(Limit, APassOverALoaderBeforeTheFirstStepIsNoWarmUp) {
  std::vector<Slice> slices(3, Second({{Doing::kLoading, 100}}));
  slices.push_back(Second({{Doing::kComputing, 100}}));
  slices.back().steps = 10;
  for (Slice& slice : slices) slice.devices.clear();
  EXPECT_EQ(Judged(slices, 0).limit, kInputLimit);
}

TEST(Limit, WorkersAreAdvisedOnlyWhereACoreIsFree) {
  Slice slice = Second({{Doing::kLoading, 80}});
  EXPECT_THAT(Judged({slice}).advice, HasSubstr("Give the DataLoader workers"));
  slice.loaded = slice.time;
  EXPECT_THAT(Judged({slice}).advice, HasSubstr("no free core"));
}

TEST(Limit, LeavesWarmUpOut) {
  Slice compiling = Second({{Doing::kComputing, 99}});
  compiling.warm_up = compiling.time;
  const TimeResult time = Judged({compiling, compiling, Second({})});
  EXPECT_EQ(time.limit, kGpuLimit);
  EXPECT_EQ(time.wall_seconds, 3);
  EXPECT_EQ(time.warm_up_seconds, 2);
  EXPECT_EQ(Judged({compiling}).confidence, Confidence::kWeak);
}

TEST(Limit, IsNotNamedForAGpuThatWasNotSeen) {
  const Slice slice{.time = timing::kSecond, .tallies = {{Doing::kComputing, 0, 1}}};
  const TimeResult time = Judged({slice});
  EXPECT_EQ(time.limit, std::nullopt);
  EXPECT_THAT(time.advice, IsEmpty());
}

TEST(Limit, NcclsWaitingIsNotTakenForWork) {
  Slice slice = Second({});
  slice.devices[0].communicating = slice.busy / 2;
  const TimeResult time = Judged({slice});
  EXPECT_EQ(time.confidence, Confidence::kWeak);
  EXPECT_THAT(time.advice, HasSubstr("another rank"));
}

TEST(Advice, ALargerBatchOnlyIfItFits) {
  const Slice slice = Second({{Doing::kLaunching, 80}});
  const TimeResult roomy = Judged({slice}, 2 * kGib);
  EXPECT_THAT(roomy.advice, HasSubstr("larger batch"));
  EXPECT_EQ(report::BatchSentence(roomy.batch.value_or(BatchRoom{})),
            "A batch 4 times as large would fit: the peak is 2.0 GiB of the 10.0 GiB to be had "
            "on cuda:0.");
  EXPECT_THAT(Judged({slice}, 9 * kGib).advice, Not(HasSubstr("larger batch")));
}

TEST(Advice, RetriesMeanThatMemoryIsTight) {
  const Slice slice = Second({{Doing::kFreeing, 30}, {Doing::kAllocating, 20}});
  EXPECT_THAT(Judged({slice}, 9 * kGib, 40).reason, HasSubstr("memory is so tight"));
  EXPECT_THAT(Judged({slice}).advice, HasSubstr("out of the loop"));
}

TEST(Advice, NoMoreWorkersWhereEveryCoreIsBusy) {
  Slice slice = Second({{Doing::kAwaitingBatch, 80}});
  EXPECT_THAT(Judged({slice}).advice, HasSubstr("Raise"));
  slice.loaded = 98 * kPercent;
  const TimeResult time = Judged({slice});
  EXPECT_THAT(time.advice, HasSubstr("no free core"));
  EXPECT_THAT(time.remarks, Contains("All 8 cores were busy (98%)."));
}

}  // namespace
}  // namespace vramtrace::analysis
