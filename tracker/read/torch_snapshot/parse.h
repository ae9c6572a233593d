// The two syntaxes in which PyTorch's snapshots come.
#pragma once

#include "tracker/read/torch_snapshot/builder.h"
#include "tracker/read/torch_snapshot/input.h"

namespace vramtrace::torch_snapshot {

struct Parsed {
  Value root;
  bool is_cut = false;
  bool has_more = false;  // Another pickle follows.
};

// Each throws a Refusal. A pickle's opcodes only ever make plain data: those that would look up or
// call anything are refused.
Parsed ParsePickle(Input& input, Builder& builder);
Parsed ParseJson(Input& input, Builder& builder);

}  // namespace vramtrace::torch_snapshot
