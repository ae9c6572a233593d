// Searches the loaded modules for a function without dlsym, whose lock a thread inside dlopen
// holds while it runs constructors.
#pragma once

namespace vramtrace::loader {

namespace internal {
void WithModulesHeld(void (*call)(void*), void* argument);
}  // namespace internal

// Runs `work` while no module can be added or unmapped. It must not throw, and must not nest.
template <class Work>
void WithModulesHeld(Work work) {
  internal::WithModulesHeld([](void* argument) { (*static_cast<Work*>(argument))(); }, &work);
}

// Definitions of one name in load order, the shim's own aside.
struct Definitions {
  void* first = nullptr;
  // What a hook calls. That is the next one after the shim, since an interposer before the shim
  // passes calls on to it. But if the real library itself comes before the shim, it is the first.
  void* real = nullptr;
};

// Call these within WithModulesHeld(). `library` is the start of a file's name, or null for any.
Definitions FindDefinitions(const char* name, const char* library = nullptr);
bool IsLoadedDefinition(const char* name, const void* function);

}  // namespace vramtrace::loader
