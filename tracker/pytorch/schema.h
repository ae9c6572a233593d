// Finds a snapshot in plain data. Keys and actions that it does not know are passed over.
#pragma once

#include "tracker/pytorch/snapshot.h"
#include "tracker/pytorch/value.h"

namespace vramtrace::pytorch {

// `items` is how many the file put in its lists and dicts. Throws a Refusal.
Snapshot Interpret(Value root, uint64_t items);

}  // namespace vramtrace::pytorch
