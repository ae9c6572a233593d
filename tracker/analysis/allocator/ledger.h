// Accounts for all that nvidia-smi shows in use on a card.
#pragma once

#include <string>

#include "tracker/analysis/advice/allocators.h"
#include "tracker/analysis/result/pressure.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {

// Who called the driver from a stack.
struct Caller {
  std::string name;
  const advice::Allocator* allocator = nullptr;
  bool is_library = false;  // Such as cuBLAS, which works for whoever calls it.
};
Caller CallerOf(symbols::NamedStacks& stacks, uint32_t stack);

Ledger DrawLedger(const format::Snapshot& snapshot, symbols::NamedStacks& stacks,
                  const format::Card& card);

}  // namespace vramtrace::analysis
