// Memory that libraries keep for themselves, known by the call that allocated it.
#pragma once

#include <string_view>

namespace vramtrace::advice {

struct Library {
  std::string_view module;    // The start of a binary's name on the stack of a driver's block,
  std::string_view function;  // or a part of a function's name on any block's.
  std::string_view name;
  std::string_view fix;
  std::string_view fix_if_growing = {};
  bool is_cache_of_tensors = false;  // The rule holds only while no tensor uses the block.
  bool goes_with_graphs = false;     // LibTorch frees it as the last CUDA graph is destroyed.
};

// The rule that a frame matches, or null.
const Library* FindLibrary(std::string_view module, std::string_view function, bool is_tensor);

}  // namespace vramtrace::advice
