// One function's control-flow graph, and the variables that each instruction reads and assigns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace vramtrace::folds {

struct Variable {
  std::string name;
  bool is_global = false;
  bool operator==(const Variable&) const = default;
};

struct Instruction {
  struct Use {
    Variable variable;
    bool is_store = false;
  };
  uint32_t offset = 0;
  bool falls_through = true;       // To the next instruction.
  std::optional<uint32_t> target;  // The offset that it may jump to.
  std::vector<Use> uses;
  std::optional<uint32_t> handler;  // The offset that an exception goes to.
  bool collects = false;            // It adds an item to a comprehension's result.
};

// Instructions are known by their index.
struct ControlFlow {
  using Set = std::vector<bool>;

  // The instruction that covers the offset.
  size_t IndexAt(uint32_t offset) const;

  // All that may run between two passes through `at`: the outermost loop around it, if any.
  Set LoopAround(size_t at) const;

  // What may run after `at`, and never leads back to it.
  Set Beyond(size_t at) const;

  // Whether the two are in one loop, and `to` can follow `from` only in a later pass. Its answers
  // are cached, so it is not thread-safe.
  bool NeedsAnotherPass(size_t from, size_t to) const;

  // What the loop around `at` assigns before it reads, so that no pass hands it to the next.
  std::vector<Variable> VariablesOfLoop(size_t at) const;

  // Whether the loop around `at` assigns the variable on every way there.
  bool AssignsBefore(size_t at, const Variable& variable) const;

  // Whether the call at `at`, or a comprehension around it, is returned with no variable to hold
  // it.
  bool ReturnsResultDirectly(size_t at) const;

  uint64_t id = 0;  // The same for the same source.
  std::string function;
  std::string file;
  bool is_resumable = false;  // A generator or a coroutine.
  std::vector<Instruction> instructions;
  mutable std::map<std::pair<size_t, size_t>, bool> needs_another_pass_cache;
};

}  // namespace vramtrace::folds
