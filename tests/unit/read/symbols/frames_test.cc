// Built once without optimization and once with it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <vramtrace/vramtrace.h>

#include <memory>
#include <vector>

#include "tests/unit/read/symbols/process_graph.h"

namespace {

using testing::Contains;
using testing::Each;
using testing::EndsWith;
using testing::Not;
using vramtrace::symbols::Block;
using vramtrace::symbols::ProcessGraph;

ProcessGraph* graph;

// The compiler must assume that these use their arguments, and cannot know their results.
[[gnu::noinline]] float* Allocate(int id) {
  asm volatile("" : "+r"(id));
  return Block(id);
}
void Use(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

[[gnu::noinline]] void Capture() {
  graph->AddCallers();
  Use(nullptr);
}

struct Model {
  explicit Model(int id) : weights(Allocate(id)) { Use(this); }
  ~Model() { Use(this); }
  [[gnu::noinline]] void Run() {
    Capture();
    Use(this);
  }
  float* weights;
};

class Frames : public testing::Test {
 protected:
  // Wipes the stack first, because earlier tests left the same addresses on it.
  void Run(void (*function)()) {
    graph = &graph_;
    Wipe();
    function();
    graph_.Resolve();
  }
  [[gnu::noinline]] static void Wipe() {
    char stack[1 << 14] = {};
    Use(stack);
  }

  ProcessGraph graph_;
};

[[gnu::noinline]] void KeepsLocals() {
  const std::vector<float*> kept = {Allocate(1)};
  Use(&kept);
  float* plain = Allocate(2);
  const struct {
    float* left;
    float* right;
  } pieces = {Allocate(3), Allocate(4)};
  Capture();
  Use(plain);
  Use(pieces.left);
  Use(pieces.right);
}

TEST_F(Frames, LocalsAreNamedInMemoryAndInRegisters) {
  Run(KeepsLocals);
  EXPECT_EQ(graph_.PathTo(1), "kept [*]");
  EXPECT_EQ(graph_.PathTo(2), "plain");
  EXPECT_EQ(graph_.PathTo(3), "pieces.left");
  EXPECT_EQ(graph_.PathTo(4), "pieces.right");
  const vramtrace::format::NodeName& frame = graph_.snapshot().node_names.at(1);
  EXPECT_EQ(frame.type, "KeepsLocals");
  EXPECT_THAT(frame.file, EndsWith("/tests/unit/read/symbols/frames_test.cc"));
}

[[gnu::always_inline]] inline void InlinedWithALocal() {
  const Model inner(1);
  Capture();
}
[[gnu::noinline]] void CallsInlined() { InlinedWithALocal(); }

TEST_F(Frames, LocalsOfInlinedCallsAreNamed) {
  Run(CallsInlined);
  EXPECT_EQ(graph_.PathTo(1), "inner.weights");
}

[[gnu::noinline]] void LeavesAScope() {
  { const Model gone(1); }
  Capture();
  Use(nullptr);
}

TEST_F(Frames, ASlotOutOfScopeHoldsNothing) {
  Run(LeavesAScope);
  EXPECT_THAT(graph_.EdgesTo(1), Each(EndsWith(": none")));
}

[[gnu::noinline]] void DeclaresLater() {
  for (int i = 0; i < 2; ++i) {
    if (Allocate(i) == Block(1)) Capture();
    const Model later(2);
  }
}

TEST_F(Frames, AVariableHoldsNothingAboveItsDeclaration) {
  Run(DeclaresLater);
  EXPECT_THAT(graph_.EdgesTo(2), Each(EndsWith(": none")));
}

[[gnu::noinline]] void EndsAFold() {
  const Model before(1);
  const vramtrace::Fold fold;
  const Model after(2);
}

TEST_F(Frames, WhatFollowsAFoldIsGoneAsItEnds) {
  Run(EndsAFold);
  EXPECT_EQ(graph_.PathTo(1), "before.weights");
  EXPECT_EQ(graph_.PathTo(2), "");
}

[[gnu::noinline]] void CapturesInsideAFold() {
  const vramtrace::Fold fold;
  const Model after(1);
  Capture();
  graph = nullptr;
}

TEST_F(Frames, WhatFollowsAFoldIsLiveUntilItEnds) {
  Run(CapturesInsideAFold);
  EXPECT_EQ(graph_.PathTo(1), "after.weights");
}

[[gnu::noinline]] void RunsATemporary() { Model(1).Run(); }

TEST_F(Frames, ATemporaryIsNotCalledLeftOver) {
  Run(RunsATemporary);
  EXPECT_THAT(graph_.EdgesTo(1), Contains(Not(EndsWith(": none"))));
}

}  // namespace

uint32_t vramtrace_fold_begin(const char*) { return 1; }

[[gnu::noinline]] void vramtrace_fold_end(uint32_t) {
  if (graph != nullptr) graph->AddCallers();
  Use(nullptr);
}
