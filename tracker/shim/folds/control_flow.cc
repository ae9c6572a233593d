#include "tracker/shim/folds/control_flow.h"

#include <algorithm>

namespace vramtrace::folds {
namespace {

enum class Direction { kForwards, kForwardsWithoutBackEdges, kBackwards };

// The instructions that are one or more edges away from `start`. No edge leaves one of the `ends`.
ControlFlow::Set Reach(const ControlFlow& flow, size_t start, Direction direction,
                       const ControlFlow::Set& ends = {}) {
  const size_t count = flow.instructions.size();
  std::vector<std::vector<size_t>> edges(count);
  const auto add = [&](size_t from, size_t to) {
    if (direction == Direction::kBackwards) {
      edges[to].push_back(from);
    } else if (direction == Direction::kForwards || to > from) {
      edges[from].push_back(to);
    }
  };
  for (size_t i = 0; i < count; ++i) {
    const Instruction& instruction = flow.instructions[i];
    if (instruction.falls_through && i + 1 < count) add(i, i + 1);
    if (instruction.target) add(i, flow.IndexAt(*instruction.target));
    if (instruction.handler) add(i, flow.IndexAt(*instruction.handler));
  }
  ControlFlow::Set reached(count);
  for (std::vector<size_t> work = {start}; !work.empty();) {
    const size_t from = work.back();
    work.pop_back();
    if (!ends.empty() && ends[from]) continue;
    for (const size_t to : edges[from]) {
      if (!reached[to]) work.push_back(to);
      reached[to] = true;
    }
  }
  return reached;
}

// The instructions that can follow `at`, and that do or do not lead back to it.
ControlFlow::Set Successors(const ControlFlow& flow, size_t at, bool leads_back) {
  ControlFlow::Set later = Reach(flow, at, Direction::kForwards);
  const ControlFlow::Set earlier = Reach(flow, at, Direction::kBackwards);
  for (size_t i = 0; i < later.size(); ++i) later[i] = later[i] && earlier[i] == leads_back;
  return later;
}

}  // namespace

size_t ControlFlow::IndexAt(uint32_t offset) const {
  const auto after = std::partition_point(instructions.begin(), instructions.end(),
                                          [&](auto& one) { return one.offset <= offset; });
  return std::max<size_t>(after - instructions.begin(), 1) - 1;
}

ControlFlow::Set ControlFlow::LoopAround(size_t at) const { return Successors(*this, at, true); }

ControlFlow::Set ControlFlow::Beyond(size_t at) const { return Successors(*this, at, false); }

bool ControlFlow::NeedsAnotherPass(size_t from, size_t to) const {
  const auto [answer, is_new] = needs_another_pass_cache.try_emplace({from, to});
  if (is_new)
    answer->second =
        !Reach(*this, from, Direction::kForwardsWithoutBackEdges)[to] && LoopAround(from)[to];
  return answer->second;
}

std::vector<Variable> ControlFlow::VariablesOfLoop(size_t at) const {
  const Set loop = LoopAround(at);
  std::vector<Variable> met;
  std::vector<Variable> own;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (!loop[i]) continue;
    for (const Instruction::Use& use : instructions[i].uses) {
      if (std::find(met.begin(), met.end(), use.variable) != met.end()) continue;
      met.push_back(use.variable);
      if (use.is_store) own.push_back(use.variable);
    }
  }
  return own;
}

bool ControlFlow::AssignsBefore(size_t at, const Variable& variable) const {
  Set stores = LoopAround(at);
  for (size_t i = 0; i < instructions.size(); ++i) {
    const std::vector<Instruction::Use>& uses = instructions[i].uses;
    stores[i] = stores[i] && std::any_of(uses.begin(), uses.end(), [&](auto& use) {
                  return use.is_store && use.variable == variable;
                });
  }
  return !Reach(*this, 0, Direction::kForwards, stores)[at];
}

bool ControlFlow::ReturnsResultDirectly(size_t at) const {
  if (at + 1 < instructions.size() && !instructions[at + 1].falls_through &&
      !instructions[at + 1].target)
    return true;
  const Set loop = LoopAround(at);
  const size_t end = loop.rend() - std::find(loop.rbegin(), loop.rend(), true);
  if (end < 2 || !instructions[end - 2].collects) return false;
  // An inlined comprehension puts its own variables back as they were.
  const std::vector<Variable> own = VariablesOfLoop(at);
  const Set beyond = Beyond(at);
  for (size_t i = 0; i < instructions.size(); ++i) {
    for (const Instruction::Use& use : instructions[i].uses) {
      if (beyond[i] && use.is_store && std::find(own.begin(), own.end(), use.variable) == own.end())
        return false;
    }
  }
  return true;
}

}  // namespace vramtrace::folds
