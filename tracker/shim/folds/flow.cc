#include "tracker/shim/folds/flow.h"

#include <algorithm>

namespace vramtrace::folds {
namespace {

enum class Way { kForwards, kOnlyOnwards, kBackwards };

// What is one or more moves away from `start`. No move leads on from one of the `ends`.
Flow::Set Reach(const Flow& flow, size_t start, Way way, const Flow::Set& ends = {}) {
  const size_t count = flow.instructions.size();
  std::vector<std::vector<size_t>> moves(count);
  const auto add = [&](size_t from, size_t to) {
    if (way == Way::kBackwards) {
      moves[to].push_back(from);
    } else if (way == Way::kForwards || to > from) {
      moves[from].push_back(to);
    }
  };
  for (size_t i = 0; i < count; ++i) {
    const Instruction& instruction = flow.instructions[i];
    if (instruction.goes_on && i + 1 < count) add(i, i + 1);
    if (instruction.target) add(i, flow.IndexAt(*instruction.target));
    if (instruction.handler) add(i, flow.IndexAt(*instruction.handler));
  }
  Flow::Set reached(count);
  for (std::vector<size_t> work = {start}; !work.empty();) {
    const size_t from = work.back();
    work.pop_back();
    if (!ends.empty() && ends[from]) continue;
    for (const size_t to : moves[from]) {
      if (!reached[to]) work.push_back(to);
      reached[to] = true;
    }
  }
  return reached;
}

Flow::Set Later(const Flow& flow, size_t at, bool leads_back) {
  Flow::Set later = Reach(flow, at, Way::kForwards);
  const Flow::Set earlier = Reach(flow, at, Way::kBackwards);
  for (size_t i = 0; i < later.size(); ++i) later[i] = later[i] && earlier[i] == leads_back;
  return later;
}

}  // namespace

size_t Flow::IndexAt(uint32_t offset) const {
  const auto after = std::partition_point(instructions.begin(), instructions.end(),
                                          [&](auto& one) { return one.offset <= offset; });
  return std::max<size_t>(after - instructions.begin(), 1) - 1;
}

Flow::Set Flow::LoopAround(size_t at) const { return Later(*this, at, true); }

Flow::Set Flow::Beyond(size_t at) const { return Later(*this, at, false); }

bool Flow::NeedsAnotherPass(size_t from, size_t to) const {
  const auto [answer, is_new] = answers.try_emplace({from, to});
  if (is_new) answer->second = !Reach(*this, from, Way::kOnlyOnwards)[to] && LoopAround(from)[to];
  return answer->second;
}

std::vector<Variable> Flow::VariablesOfLoop(size_t at) const {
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

bool Flow::AssignsBefore(size_t at, const Variable& variable) const {
  Set stores = LoopAround(at);
  for (size_t i = 0; i < instructions.size(); ++i) {
    const std::vector<Instruction::Use>& uses = instructions[i].uses;
    stores[i] = stores[i] && std::any_of(uses.begin(), uses.end(), [&](auto& use) {
                  return use.is_store && use.variable == variable;
                });
  }
  return !Reach(*this, 0, Way::kForwards, stores)[at];
}

bool Flow::HandsOnResult(size_t at) const {
  if (at + 1 < instructions.size() && !instructions[at + 1].goes_on && !instructions[at + 1].target)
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
