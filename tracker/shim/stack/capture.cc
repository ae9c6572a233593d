#include "tracker/shim/stack/capture.h"

#include <atomic>

#include "tracker/shim/runtime/hash.h"
#include "tracker/shim/runtime/loader_lock.h"

namespace vramtrace::stack {
namespace {

// Another module may have come to an unloaded one's addresses, with other frames.
void ForgetUnloaded(const ModuleList& modules) {
  static constinit std::atomic<uint64_t> forgotten = 0;
  if (modules.unloads <= forgotten) return;
  ForgetFrameRules();
  ForgetCachedStacks();
  forgotten = modules.unloads;  // Last, so that no other thread walks before the rules have gone.
}

}  // namespace

[[gnu::noinline, gnu::hot]] uint64_t Hash() {
  const uint64_t python = python_reader.hash != nullptr ? python_reader.hash() : 0;
  // After an unload, the same addresses may be another module's.
  const uint64_t rest = unload_count.load(std::memory_order_relaxed) << 32 | origin;
  return Mix(Mix(HashNativeStack(WalkStart(__builtin_frame_address(0))), python), rest) | 1;
}

[[gnu::noinline]] DescribedStack Describe() {
  DescribedStack described{CurrentModules()};
  ForgetUnloaded(*described.modules);
  const auto room = std::make_unique_for_overwrite<Walk>();  // The thread's stack may be small.
  Walk& walk = *room;
  Unwind(WalkStart(__builtin_frame_address(0)), walk);
  described.return_addresses.assign(walk.return_addresses.begin(),
                                    walk.return_addresses.begin() + walk.depth);
  if (python_reader.describe != nullptr) described.python = python_reader.describe();
  return described;
}

}  // namespace vramtrace::stack
