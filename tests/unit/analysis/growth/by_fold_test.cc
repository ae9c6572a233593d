#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/analysis/leaks/heap.h"
#include "tracker/analysis/gate/gate.h"
#include "tracker/report/report.h"

namespace vramtrace::analysis {
namespace {

using Id = Heap::Id;
using ::testing::StartsWith;

// A list to which each fold adds so many MiB.
ProcessResult ListThatGains(const std::vector<uint64_t>& gains) {
  Heap heap;
  const Id list = heap.Object("list");
  heap.Refer(heap.Main(), ".kept", list);
  for (size_t fold = 0; fold < gains.size(); ++fold) {
    if (fold > 0) heap.NextFold();
    if (gains[fold] != 0) heap.Refer(list, "[*]", heap.Block(gains[fold] * kMiB));
  }
  return heap.Analyze();
}

// A variable to which each fold assigns so many MiB.
ProcessResult VariableThatHolds(const std::vector<uint64_t>& sizes) {
  Heap heap;
  const Id main = heap.Main();
  Id last = 0;
  for (size_t fold = 0; fold < sizes.size(); ++fold) {
    if (fold > 0) {
      heap.NextFold();
      heap.Free(last);
    }
    heap.Refer(main, ".last", last = heap.Block(sizes[fold] * kMiB));
  }
  return heap.Analyze();
}

// Checks that finding, headline, forecast and gate all have this figure.
void ExpectGrowth(const ProcessResult& process, uint64_t mib, const std::string& headline) {
  const Result result{{process}};
  const auto bytes = static_cast<int64_t>(mib * kMiB);
  EXPECT_EQ(process.findings.at(0).bytes_per_fold, bytes);
  EXPECT_EQ(process.devices.at(0).growth, bytes);
  EXPECT_EQ(process.devices.at(0).forecast.value_or(forecast::Forecast()).growth, mib * kMiB);
  EXPECT_EQ(gate::Judge(result, {}).growth, bytes);
  EXPECT_THAT(report::ToText(result, false), StartsWith(headline));
}

TEST(GrowthByFold, IsTheMeanOfUnevenFolds) {
  ExpectGrowth(ListThatGains({4, 16, 7, 1}), 8, "Leak: cuda:0 gains 8.0 MiB with each fold");
}

TEST(GrowthByFold, CountsALeakInEverySecondFoldThoughTheLastAddsNothing) {
  ExpectGrowth(ListThatGains({10, 0, 10, 0, 10, 0}), 4,
               "Leak: cuda:0 gains 4.0 MiB a fold on average");
}

TEST(GrowthByFold, OneStepUpIsNone) { ExpectGrowth(ListThatGains({0, 0, 0, 30}), 0, "No leak."); }

TEST(GrowthByFold, WhatEachFoldReplacesHasNone) {
  ExpectGrowth(VariableThatHolds({8, 8}), 0, "No leak.");
  ExpectGrowth(VariableThatHolds({10, 30, 10, 30}), 0, "No leak.");
}

TEST(GrowthByFold, AVariableThatIsLargerEachTimeGrows) {
  ExpectGrowth(VariableThatHolds({8, 16, 24, 32}), 8, "Leak: cuda:0 gains 8.0 MiB with each fold");
}

TEST(GrowthByFold, MemoryThatChangesHandsIsNone) {
  Heap heap;
  const Id main = heap.Main();
  const Id queue = heap.Object("list");
  const Id done = heap.Object("list");
  heap.Refer(main, ".queue", queue);
  heap.Refer(main, ".done", done);
  const size_t first_item = heap.snapshot.edges.size();
  for (int item = 0; item < 4; ++item) heap.Refer(queue, "[*]", heap.Block(8 * kMiB));
  for (size_t fold = 1; fold < 4; ++fold) {
    heap.NextFold();
    heap.snapshot.edges[first_item + fold].from = done;
  }
  ExpectGrowth(heap.Analyze(), 0, "No leak.");
}

}  // namespace
}  // namespace vramtrace::analysis
