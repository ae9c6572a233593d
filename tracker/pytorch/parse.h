// The two syntaxes in which PyTorch's snapshots come.
#pragma once

#include "tracker/pytorch/builder.h"
#include "tracker/pytorch/input.h"

namespace vramtrace::pytorch {

struct Parsed {
  Value root;
  bool is_cut = false;
  bool has_more = false;  // Another pickle follows.
};

// Each throws a Refusal. A pickle's opcodes only ever make plain data: those that would look up or
// call anything are refused.
Parsed ParsePickle(Input& input, Builder& builder);
Parsed ParseJson(Input& input, Builder& builder);

}  // namespace vramtrace::pytorch
