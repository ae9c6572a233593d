// Allocators that share a card with LibTorch's, known by the binary that calls the driver.
#pragma once

#include <string_view>

namespace vramtrace::advice {

struct Allocator {
  std::string_view in_path;
  std::string_view name;
  std::string_view fix;  // For when it has what another needs. Empty if it keeps no pool.
};

const Allocator* FindAllocator(std::string_view module_path);
const Allocator& TorchAllocator();

// Whether the binary only passes calls on to the driver.
bool IsDriverOrRuntime(std::string_view module_path);

// Whether LibTorch catches a failure beneath this function, and goes on with a smaller workspace.
bool TriesWorkspaces(std::string_view function);

}  // namespace vramtrace::advice
