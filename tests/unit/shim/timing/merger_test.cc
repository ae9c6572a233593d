// Loops are played against a made-up clock, so every figure has a true value.
#include "tracker/shim/timing/merger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tracker/shim/timing/trace_scheduler.h"

namespace vramtrace::timing {
namespace {

using format::Doing;
using format::Slice;

// A thread that feeds one queue, sampled as the shim samples it.
class Loop {
 public:
  explicit Loop(bool may_turn_off = false, Time tracing_cost = 0)
      : may_rest_(may_turn_off), tracing_cost_(tracing_cost) {
    merger_.Add(Event{0, Event::kGpuKnown});
  }

  void Launch(Time length) {
    const Time begin = std::max(now_, busy_until_);
    busy_until_ = begin + length;
    if (pace_.is_tracing_off()) return;
    merger_.Add({Work{begin, busy_until_}});
    traced_until_ = busy_until_;
    Spend(tracing_cost_);
  }

  void Spend(Time time, Doing doing = Doing::kComputing) {
    for (const Time end = now_ + time; (now_ = std::min(end, next_sample_)) < end;) {
      merger_.Add(Sample{now_, now_ - last_sample_, doing});
      last_sample_ = now_;
      next_sample_ += std::uniform_int_distribution<Time>(500, 1500)(random_) * kMicrosecond;
      Post(pace_.AtTick(now_, traced_until_ <= now_));
    }
  }

  void Wait(Doing doing) { Spend(std::max<Time>(busy_until_ - now_, 0), doing); }
  void Post(Event::Kind kind) { merger_.Add(Event{now_, kind}); }

  void Step() {
    Post(Event::kStep);
    Collect(now_ - kMillisecond);
    Post(pace_.AtStep(now_, may_rest_ && merger_.is_tracing_costly(), traced_until_ <= now_));
  }

  Slice Finish() {
    pace_.TraceUntil(kNever);
    Post(pace_.AtTick(now_, true));
    Post(Event::kPause);
    Collect(now_ + 1);
    return sum_;
  }

 private:
  void Post(const std::vector<Event>& events) {
    for (const Event& event : events) merger_.Add(event);
  }

  void Collect(Time until) {
    for (const Slice& slice : merger_.Advance(until)) Add(slice, 1, sum_);
  }

  bool may_rest_;
  Time tracing_cost_;
  Merger merger_{0};
  TraceScheduler pace_;
  Slice sum_;
  Time now_ = 0;
  Time busy_until_ = 0;
  Time traced_until_ = 0;
  Time last_sample_ = 0;
  Time next_sample_ = kMillisecond;
  std::minstd_rand random_;  // NOLINT(cert-msc51-cpp)
};

double Share(uint64_t part, const Slice& slice) {
  return static_cast<double>(part) / static_cast<double>(slice.time);
}

double Idle(const Slice& slice, Doing doing) {
  uint64_t idle = 0;
  for (const format::Tally& tally : slice.tallies) idle += tally.doing == doing ? tally.idle : 0;
  return Share(idle, slice);
}

void TinyKernels(Loop& loop, int steps) {
  for (int step = 0; step < steps; ++step) {
    for (int i = 0; i < 200; ++i) {
      loop.Launch(10 * kMicrosecond);
      loop.Spend(50 * kMicrosecond);
    }
    loop.Step();
  }
}

TEST(Merger, ShortGapsAreLaunching) {
  Loop loop;
  TinyKernels(loop, 200);
  const Slice sum = loop.Finish();
  EXPECT_EQ(sum.time, 2 * kSecond);
  EXPECT_EQ(sum.busy, 400 * kMillisecond);
  EXPECT_EQ(sum.steps, 200);
  EXPECT_EQ(sum.devices.at(0).launches, 40'000);
  EXPECT_NEAR(MedianLength(sum.devices[0].lengths).value_or(0), 10'000, 500);
  EXPECT_NEAR(Idle(sum, Doing::kLaunching), 0.8, 0.03);
}

TEST(Merger, AWaitAnswersForAsMuchOfTheIdleTimeAfterIt) {
  Loop loop;
  for (int step = 0; step < 200; ++step) {
    loop.Launch(5 * kMillisecond);
    loop.Wait(Doing::kReadingBack);
    loop.Spend(15 * kMillisecond);
  }
  const Slice sum = loop.Finish();
  EXPECT_NEAR(Idle(sum, Doing::kReadingBack), 0.25, 0.02);
  EXPECT_NEAR(Idle(sum, Doing::kComputing), 0.5, 0.02);
}

TEST(Merger, AWaitForAnIdleGpuAnswersForNothing) {
  Loop loop;
  for (int step = 0; step < 200; ++step) {
    loop.Launch(5 * kMillisecond);
    loop.Spend(20 * kMillisecond);
    loop.Wait(Doing::kReadingBack);
  }
  EXPECT_EQ(Idle(loop.Finish(), Doing::kReadingBack), 0);
}

TEST(Merger, LoadingWhileTheGpuWorksCostsNothing) {
  Loop loop;
  for (int step = 0; step < 200; ++step) {
    loop.Launch(10 * kMillisecond);
    loop.Spend(9 * kMillisecond, Doing::kAwaitingBatch);
  }
  const Slice sum = loop.Finish();
  EXPECT_EQ(sum.busy, sum.time);
  EXPECT_EQ(Idle(sum, Doing::kAwaitingBatch), 0);
}

TEST(Merger, StreamsThatOverlapCountOnceAndDevicesApart) {
  Merger merger(0);
  merger.Add(Event{0, Event::kGpuKnown});
  merger.Add({{30, 60, Work::kKernel, 1}, {10, 40}, {20, 30}});
  merger.Add(Event{100, Event::kCut});
  const Slice slice = merger.Advance(101).at(0);
  EXPECT_EQ(slice.busy, 50);
  EXPECT_EQ(slice.devices.at(0).busy, 30);
  EXPECT_EQ(slice.devices.at(1).busy, 30);
}

TEST(Merger, TheTrackersPausesAreLeftOut) {
  Loop loop;
  TinyKernels(loop, 10);
  loop.Post(Event::kPause);
  loop.Spend(kSecond);
  loop.Post(Event::kResume);
  TinyKernels(loop, 10);
  const Slice sum = loop.Finish();
  EXPECT_EQ(sum.time, 200 * kMillisecond);
  EXPECT_EQ(sum.busy, 40 * kMillisecond);
}

TEST(TraceScheduler, AFewStepsStandForTheRestOfALoopThatTracingSlows) {
  Loop loop(true, 15 * kMicrosecond);
  TinyKernels(loop, 1000);
  const Slice sum = loop.Finish();
  EXPECT_LT(Share(sum.traced, sum), 0.2);
  EXPECT_NEAR(Share(sum.watched, sum), 1, 0.001);
  EXPECT_NEAR(static_cast<double>(sum.busy) / kSecond, 2, 0.01);
  EXPECT_NEAR(Share(sum.busy, sum) + Idle(sum, Doing::kLaunching), 1, 0.03);
  EXPECT_NEAR(static_cast<double>(sum.devices.at(0).launches), 200'000, 1000);
}

TEST(TraceScheduler, NothingIsInferredForAStall) {
  Loop loop(true);
  for (int epoch = 0; epoch < 10; ++epoch) {
    TinyKernels(loop, 100);
    loop.Spend(kSecond, Doing::kStartingLoader);
  }
  const Slice sum = loop.Finish();
  EXPECT_NEAR(Share(sum.busy, sum), 0.1, 0.005);
  EXPECT_NEAR(Idle(sum, Doing::kStartingLoader), 0.5, 0.02);
}

TEST(TraceScheduler, AFedGpuIsAlwaysTraced) {
  Loop loop(true);
  for (int step = 0; step < 200; ++step) {
    for (int i = 0; i < 200; ++i) {
      loop.Launch(50 * kMicrosecond);
      loop.Spend(50 * kMicrosecond);
    }
    loop.Step();
  }
  const Slice sum = loop.Finish();
  EXPECT_EQ(sum.traced, sum.time);
}

}  // namespace
}  // namespace vramtrace::timing
