#include "hooks/loader/hook.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "hooks/loader/dynamic_section.h"
#include "hooks/loader/search.h"
#include "tracker/shim/runtime/guard.h"

// The linker defines these around the section.
extern "C" {
[[gnu::visibility("hidden")]] extern vramtrace::loader::Symbol* __start_vramtrace_symbols[];
[[gnu::visibility("hidden")]] extern vramtrace::loader::Symbol* __stop_vramtrace_symbols[];
}

namespace vramtrace::loader {

bool Symbol::IsRedirected() const {
  for (const char* allocator : {"malloc", "calloc", "realloc", "free"}) {
    if (IsSameName(name, allocator)) return false;
  }
  return wrapper != nullptr;
}

void* Symbol::Search() {
  void* real = nullptr;
  WithModulesHeld([&] {
    real = FindDefinitions(name, library).real;
    cached.store(real, std::memory_order_relaxed);
  });
  return real;
}

void* Symbol::FirstOrFail() const {
  void* first = nullptr;
  WithModulesHeld([&] { first = FindDefinitions(name).first; });
  if (first != nullptr) return first;
  std::array<char, 512> message;
  std::snprintf(message.data(), message.size(),
                "the program called %s, which no loaded library defines; link the one that does",
                name);
  Warn(message.data());
  _exit(127);
}

std::span<Symbol* const> AllSymbols() {
  return {&__start_vramtrace_symbols[0], &__stop_vramtrace_symbols[0]};
}

void ForgetUnloadedSymbols() {
  WithModulesHeld([] {
    for (Symbol* symbol : AllSymbols()) {
      const void* real = symbol->cached.load(std::memory_order_relaxed);
      if (real != nullptr && !IsLoadedDefinition(symbol->name, real)) symbol->cached = nullptr;
    }
  });
}

}  // namespace vramtrace::loader
