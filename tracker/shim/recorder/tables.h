// What the recorder knows of the process at this moment. Not thread-safe.
#pragma once

#include <cstdint>

#include "tracker/shim/recorder/block_table.h"
#include "tracker/shim/recorder/clock.h"
#include "tracker/shim/stack/stack_table.h"

namespace vramtrace::recorder {

struct Tables {
  Clock clock;
  uint64_t next_block = 1;  // Ids count up, so they also order blocks in time.
  BlockTable blocks;
  stack::StackTable stacks;
};

}  // namespace vramtrace::recorder
