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
  void* after_shim = nullptr;

  // What a hook calls. One that comes earlier than both is an interposer, which calls the hook.
  void* real() const { return after_shim != nullptr ? after_shim : first; }
};

// Call these within WithModulesHeld(). `library` is the start of a file's name, or null for any.
Definitions FindDefinitions(const char* name, const char* library = nullptr);
bool IsLoadedDefinition(const char* name, const void* function);

}  // namespace vramtrace::loader
