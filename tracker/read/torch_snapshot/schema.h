// Finds a snapshot in plain data. Keys and actions that it does not know are passed over.
#pragma once

#include "tracker/read/torch_snapshot/snapshot.h"
#include "tracker/read/torch_snapshot/value.h"

namespace vramtrace::torch_snapshot {

// `items` is how many the file put in its lists and dicts. Throws a Refusal.
Snapshot Interpret(Value root, uint64_t items);

}  // namespace vramtrace::torch_snapshot
