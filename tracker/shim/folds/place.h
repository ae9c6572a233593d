// Where a parameter is made, and whether the program has come round to an earlier such place.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracker/shim/folds/flow.h"

namespace vramtrace::folds {

struct Call {
  uint64_t position = 0;             // An index into `flow`, or else a return address.
  std::shared_ptr<const Flow> flow;  // Null for a native call.
  uint64_t invocation = 0;           // Differs for each call of a function. 0 if it is not known.
  std::string globals;               // The name of its module.
  bool is_in_module = false;         // A module's constructor or forward, or beneath one.
};

struct Place {
  // The same for all the parameters that one call of a model's constructor makes.
  uint64_t Key() const;

  std::vector<Call> calls;          // Outermost first.
  std::string text;                 // Such as "Net is built at train.py:12".
  size_t shared_with_training = 0;  // How many native calls were still under way as it was trained.
};

// From a native stack's return addresses, innermost first.
Place NativePlace(std::span<const uintptr_t> return_addresses);

// How many calls the two have in common, from the outermost.
size_t SharedCalls(const Place& a, const Place& b);

struct Loop {
  std::optional<size_t> call;  // The one that loops, if that can be told.
};

// Nothing unless `now` is in a later pass of a loop than `earlier` was. The passes may take
// different branches, as a search over architectures does.
std::optional<Loop> FindLoop(const Place& earlier, const Place& now);

}  // namespace vramtrace::folds
