// CUPTI's activity records, through the library that the program has loaded, if it has one. The
// shim keeps no subscription and sets no attribute, so it is not in another profiler's way.
#pragma once

#include <string>
#include <vector>

#include "tracker/shim/timing/merger.h"

namespace vramtrace::timing::cupti {

// Returns why it cannot be used, or "". It may wait for the loader's lock.
std::string Load();

// The same, for a profiler that has subscribed, as torch.profiler does from its first use on.
std::string ProbeForOwner();

// These are not thread-safe. Start() returns why it failed, or "".
std::string Start();
void Switch(bool is_on);
// Asks for the buffers whose work has finished, or for all.
void Flush(bool is_forced);

struct Delivery {
  std::vector<Work> works;
  Time complete_until = 0;  // No work that is still to come began before this.
};
Delivery TakeDelivery();

size_t BuffersOut();

}  // namespace vramtrace::timing::cupti
