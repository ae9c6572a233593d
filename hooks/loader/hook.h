// Declares hooks. A hook works under LD_PRELOAD, and in a program that links the shim in any order.
//
//   VRAMTRACE_HOOK(void*, AllocCpu, "_ZN3c109alloc_cpuEm", size_t size) {
//     void* data = VRAMTRACE_REAL(AllocCpu)(size);
//     Guarded([&] { ... });
//     return data;
//   }
//
// - Put it in a named namespace, and see that hooks/exports.map covers the symbol.
// - Spell the parameters as the ABI passes them. `this` comes first. A class that has a
//   destructor is a pointer as a parameter, and a ResultInMemory as a result.
// - The real function may throw, so the hook's own frame must have no destructor and no handler.
// - For a function whose mangled name differs between versions, see prefix_hook.h.
#pragma once

#include <atomic>
#include <span>

namespace vramtrace::loader {

// Stands for any class that is returned in memory. A hook can only return the real function's.
struct ResultInMemory {
  ResultInMemory(const ResultInMemory&);  // Never defined: declaring it keeps it out of registers.
};

// A function of another module, found on first use.
struct Symbol {
  const char* name;
  void* (*wrapper)() = nullptr;   // Returns the shim's function of that name, if it has one.
  const char* library = nullptr;  // If set, only a file whose name starts so is searched.
  // If set, returns a wrapper that calls `other`, a definition that dlsym found and Find() did not.
  void* (*wrap)(void* other) = nullptr;
  std::atomic<void*> cached = nullptr;

  // Whether the shim brings calls here that the loader would not: by patching, and through dlsym.
  // The C allocator is left alone, since a pointer must be freed by the one that made it.
  bool IsRedirected() const;

  // The definition that a hook passes calls on to (see search.h), or null.
  // It sees RTLD_LOCAL libraries, leaves errno and dlerror() alone, and never waits for a dlopen.
  void* Find() {
    void* real = cached.load(std::memory_order_relaxed);
    return real != nullptr ? real : Search();
  }

  // As Find(), but with no definition at all it ends the program, as the loader would have.
  void* Require() {
    void* real = Find();
    return real != nullptr ? real : FirstOrFail();
  }

 private:
  void* Search();
  void* FirstOrFail() const;
};

// Every Symbol that the macros below declare. The linker builds the list, so it is whole before
// any constructor has run.
std::span<Symbol* const> AllSymbols();

// Drops the cached functions of modules that have been unloaded.
void ForgetUnloadedSymbols();

}  // namespace vramtrace::loader

// Defines the Symbol `variable` from the given fields.
#define VRAMTRACE_SYMBOL(variable, ...)                               \
  static constinit ::vramtrace::loader::Symbol variable{__VA_ARGS__}; \
  [[gnu::used, gnu::retain,                                           \
    gnu::section("vramtrace_symbols")]] static constinit auto* variable##_entry = &(variable)

// Exports the function `Name`, whose body follows, as `symbol`.
#define VRAMTRACE_HOOK(Result, Name, symbol, ...)                                        \
  [[gnu::visibility("default")]] Result Name(__VA_ARGS__) asm(symbol);                   \
  VRAMTRACE_SYMBOL(Name##_symbol, symbol, [] { return reinterpret_cast<void*>(Name); }); \
  Result Name(__VA_ARGS__)

// The function that the hook `Name` stands in for.
#define VRAMTRACE_REAL(Name) (reinterpret_cast<decltype(Name)*>(Name##_symbol.Require()))
