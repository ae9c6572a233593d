#include "hooks/loader/prefix_hook.h"

#include <cstddef>

namespace vramtrace::loader {
namespace {

struct Detour {
  const PrefixHook* hook = nullptr;
  void* real = nullptr;
};
// An entry is written once, before any slot points at its code.
constinit std::array<Detour, arch::kDetourCount> detours;

}  // namespace

extern "C" {
// The linker defines these around the section.
[[gnu::visibility("hidden")]] extern const PrefixHook* __start_vramtrace_prefixes[];
[[gnu::visibility("hidden")]] extern const PrefixHook* __stop_vramtrace_prefixes[];

void* RunDetour(const Arguments& arguments, uint32_t index) {
  detours[index].hook->before(arguments);
  return detours[index].real;
}
}

std::span<const PrefixHook* const> AllPrefixHooks() {
  return {&__start_vramtrace_prefixes[0], &__stop_vramtrace_prefixes[0]};
}

void* DetourFor(const PrefixHook& hook, void* real) {
  for (size_t i = 0; i < detours.size(); ++i) {
    if (detours[i].hook == nullptr) detours[i] = {&hook, real};
    if (detours[i].hook == &hook && detours[i].real == real) return arch::DetourCode(i);
  }
  return nullptr;
}

}  // namespace vramtrace::loader
