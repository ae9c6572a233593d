#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tracker/shim/folds/recogniser.h"
#include "tracker/shim/folds/rise_detector.h"
#include "tracker/shim/folds/step_counter.h"

namespace vramtrace::folds {
namespace {

using ::testing::ElementsAre;

enum Line : uint32_t { kBefore, kFor, kIf, kThen, kSkip, kElse, kLater, kAgain, kAfter };

//   total = ...                  kBefore
//   for k in ...:                kFor
//       if ...: model = ...      kIf, kThen, kSkip
//       else: model = ...        kElse
//       total += f(model)        kLater, kAgain
//   ...                          kAfter
std::shared_ptr<const ControlFlow> Script() {
  const Variable model{"model"};
  const Variable total{"total"};
  return std::make_shared<ControlFlow>(ControlFlow{
      .id = 1,
      .instructions = {{kBefore, true, {}, {{total, true}}},
                       {kFor, true, kAfter, {{{"k"}, true}}},
                       {kIf, true, kElse},
                       {kThen, true, {}, {{model, true}}},
                       {kSkip, false, kLater},
                       {kElse, true, {}, {{model, true}}},
                       {kLater, true, {}, {{total, false}, {model, false}, {total, true}}},
                       {kAgain, false, kFor},
                       {kAfter, false}}});
}

class RecogniserTest : public ::testing::Test {
 protected:
  // Makes a parameter, and notes whether it began a fold.
  uintptr_t Build(Line line) {
    ++tensor_;
    const std::optional<Repetition> repetition =
        recogniser_.AddParameter(tensor_, {{{line, script_, 1}}}, {.block = tensor_});
    if (repetition) folds_.emplace_back(repetition->earlier.block, tensor_);
    return tensor_;
  }

  void Train(uintptr_t tensor) {
    for (const uint32_t version : {0, 1}) recogniser_.AddGradient(tensor, version);
  }

  Recogniser recogniser_;
  std::vector<std::pair<uintptr_t, uintptr_t>> folds_;  // From one parameter to another.

 private:
  const std::shared_ptr<const ControlFlow> script_ = Script();
  uintptr_t tensor_ = 0;
};

TEST(ControlFlowTest, ALoopOwnsWhatItAssignsBeforeItReads) {
  EXPECT_THAT(Script()->VariablesOfLoop(kThen), ElementsAre(Variable{"k"}, Variable{"model"}));
  EXPECT_THAT(Script()->VariablesOfLoop(kBefore), ElementsAre());
}

TEST(ControlFlowTest, OnlyWhatCannotComeBackIsBeyondALoop) {
  ControlFlow::Set beyond(kAfter + 1);
  beyond[kAfter] = true;
  EXPECT_EQ(Script()->Beyond(kThen), beyond);
}

TEST_F(RecogniserTest, AFoldRunsFromTheFirstPartToTheFirstPart) {
  Train(Build(kBefore));
  const uintptr_t first = Build(kThen);
  Build(kThen);
  Train(first);
  Train(Build(kLater));
  const uintptr_t second = Build(kThen);
  Train(second);
  Train(Build(kLater));
  Train(Build(kAfter));
  EXPECT_THAT(folds_, ElementsAre(std::pair(first, second)));
}

TEST_F(RecogniserTest, AnotherBranchIsAnotherPass) {
  Train(Build(kThen));
  Train(Build(kElse));
  Build(kThen);
  EXPECT_EQ(folds_.size(), 2);
}

TEST_F(RecogniserTest, WhatIsNeverTrainedBeginsNothing) {
  const uintptr_t model = Build(kBefore);
  for (int epoch = 0; epoch < 3; ++epoch) {
    Build(kThen);
    Train(model);
  }
  EXPECT_THAT(folds_, ElementsAre());
}

TEST_F(RecogniserTest, BesideAnOlderModelGradientsAloneAreNotTraining) {
  const uintptr_t model = Build(kBefore);
  for (int epoch = 0; epoch < 3; ++epoch) {
    const uintptr_t loss = Build(kThen);
    Train(model);
    for (int step = 0; step < 2; ++step) recogniser_.AddGradient(loss, 0);
  }
  EXPECT_THAT(folds_, ElementsAre());
  Train(Build(kThen));  // A new head on a shared encoder.
  Train(model);
  Build(kThen);
  EXPECT_EQ(folds_.size(), 1);
}

TEST_F(RecogniserTest, WithNoTrainingACallDoesUnlessTheModuleIsSmall) {
  for (int i = 0; i < 8; ++i) Build(kBefore);
  for (int request = 0; request < 2; ++request) {
    Build(kThen);
    recogniser_.AddModelCall();
  }
  EXPECT_THAT(folds_, ElementsAre());
  for (int i = 0; i < 8; ++i) Build(kLater);
  recogniser_.AddModelCall();
  Build(kThen);
  EXPECT_EQ(folds_.size(), 1);
}

TEST(CallPathTest, NativeCallsMustBeTheSame) {
  const CallPath path{{{0x100}, {0x200}}};
  EXPECT_TRUE(FindLoop(path, path));
  EXPECT_FALSE(FindLoop(path, {{{0x108}, {0x200}}}));
}

TEST(CallPathTest, AnUnrolledLoopCallsAFunctionThatBothBuildsAndTrains) {
  CallPath first{{{0x100}, {0x200}, {0x300}}};
  const CallPath second{{{0x100}, {0x208}, {0x300}}};
  first.shared_with_training = SharedCalls(first, {{{0x100}, {0x200}, {0x340}}});
  EXPECT_TRUE(FindLoop(first, second));
  EXPECT_FALSE(FindLoop(first, {{{0x100}, {0x208}, {0x400}}}));
  first.shared_with_training = SharedCalls(first, {{{0x100}, {0x204}, {0x500}}});
  EXPECT_FALSE(FindLoop(first, second));
}

TEST(CallPathTest, AShellsCellsAreNotPassesOfALoop) {
  const auto cell = [](uint64_t id, uint64_t invocation) {
    return CallPath{
        {{kThen, Script(), 1},
         {0, std::make_shared<ControlFlow>(ControlFlow{.id = id, .function = "<module>"}),
          invocation}}};
  };
  EXPECT_FALSE(FindLoop(cell(2, 2), cell(3, 3)));
  EXPECT_TRUE(FindLoop(cell(2, 2), cell(2, 3)));
}

// The model calls, of 200, at which a graph is due.
std::vector<int> DueAt(uint64_t (*mib_at)(uint64_t step)) {
  RiseDetector detector;
  std::vector<int> due;
  for (int step = 0; step < 200; ++step) {
    if (!detector.Add(mib_at(step) << 20, /*is_forward=*/true)) continue;
    detector.MarkExplained();
    due.push_back(step);
  }
  return due;
}

TEST(RiseDetectorTest, ASteadyRiseGetsGraphsEverMoreRarely) {
  EXPECT_THAT(DueAt([](uint64_t step) { return step; }), ElementsAre(5, 13, 29, 61, 125));
}

TEST(RiseDetectorTest, ALateStepUpGetsOneAndBatchesOfVaryingSizeNone) {
  EXPECT_THAT(DueAt([](uint64_t step) -> uint64_t { return step < 150 ? 1 : 9; }),
              ElementsAre(152));
  EXPECT_THAT(DueAt([](uint64_t step) { return step % 3 * 50; }), ElementsAre());
}

TEST(StepCounterTest, ALongRunKeepsEvenlySpacedMarks) {
  StepCounter counter;
  for (uint64_t step = 0; step < 100'000; ++step) counter.Add(step);
  const format::Steps& steps = counter.steps();
  ASSERT_LE(steps.first_blocks.size(), 1024);
  for (size_t i = 0; i < steps.first_blocks.size(); ++i)
    ASSERT_EQ(steps.first_blocks[i], i * steps.stride);
}

}  // namespace
}  // namespace vramtrace::folds
