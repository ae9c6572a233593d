// The calls that lead to where a parameter is made, and whether two such paths are passes of a
// loop.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracker/shim/folds/control_flow.h"

namespace vramtrace::folds {

struct Call {
  uint64_t position = 0;                    // An index into `flow`, or else a return address.
  std::shared_ptr<const ControlFlow> flow;  // Null for a native call.
  uint64_t invocation = 0;    // Differs for each call of a function. 0 if it is not known.
  std::string globals;        // The name of its module.
  bool is_in_module = false;  // A module's constructor or forward, or beneath one.
};

struct CallPath {
  // The same for all the parameters that one call of a model's constructor makes.
  uint64_t Key() const;
  bool is_native() const { return !calls.empty() && calls.front().flow == nullptr; }

  std::vector<Call> calls;  // Outermost first.
  std::string text;         // Such as "Net is built at train.py:12".
  // How many of the native calls were still under way at the model's first backward pass.
  size_t shared_with_training = 0;
};

// From a native stack's return addresses, innermost first.
CallPath NativeCallPath(std::span<const uintptr_t> return_addresses);

// How many calls the two have in common, from the outermost.
size_t SharedCalls(const CallPath& a, const CallPath& b);

struct Loop {
  std::optional<size_t> call;  // The one that loops, if that can be told.
};

// Nothing unless `now` is in a later pass of a loop than `earlier` was. The passes may take
// different branches, as a search over architectures does.
std::optional<Loop> FindLoop(const CallPath& earlier, const CallPath& now);

}  // namespace vramtrace::folds
