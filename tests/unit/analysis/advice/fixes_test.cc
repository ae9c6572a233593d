#include <gtest/gtest.h>

#include "tests/unit/analysis/leaks/heap.h"

namespace vramtrace::analysis {
namespace {

// The rule for a block in the list `net.ATTRIBUTE`.
std::string RuleForAttribute(const std::string& attribute) {
  Heap heap;
  const Heap::Id net = heap.Object("Net");
  const Heap::Id list = heap.Object("list");
  heap.Refer(heap.Main(), ".net", net);
  heap.Refer(net, "." + attribute, list);
  heap.Refer(list, "[0]", heap.Block(kMiB));
  heap.snapshot.blocks.front().kind = format::BlockKind::kTensor;
  return heap.Analyze().findings.at(0).rule;
}

TEST(Fixes, OnlyPyTorchsOwnTablesHoldHooks) {
  EXPECT_EQ(RuleForAttribute("_forward_hooks"), "unremoved-hook");
  EXPECT_EQ(RuleForAttribute("saved_hooks"), "last-fold");
}

TEST(Fixes, AUsersNameThatContainsARulesWordDoesNotMatchIt) {
  for (const char* name : {"atexit_results", "last_tb_frames", "grad_fn_names"})
    EXPECT_EQ(RuleForAttribute(name), "last-fold") << name;
}

}  // namespace
}  // namespace vramtrace::analysis
