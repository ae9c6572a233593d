// The executable and shared libraries that are loaded now.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tracker/common/format/records.h"
#include "tracker/shim/runtime/address.h"

namespace vramtrace::stack {

struct LoadedModule {
  format::Module file;  // With no id.
  uintptr_t bias = 0;   // Added to its ELF virtual addresses.
  Range range;
  std::vector<Range> data;  // What stays writable after relocation.
  uintptr_t dynamic = 0;    // Its PT_DYNAMIC.
  Range relro;
  size_t tls_id = 0;
  size_t tls_size = 0;
  bool is_shim = false;

  // The path's last part.
  std::string_view name() const;
};

struct ModuleList {
  std::vector<LoadedModule> modules;  // In order of address.
  uint64_t loads = 0;
  uint64_t unloads = 0;

  const LoadedModule* Find(uintptr_t address) const;
  const LoadedModule* FindByPrefix(std::string_view name_prefix) const;
};

// It takes the loader's list lock, so hold no lock of ours. The same list is returned until a
// module is loaded or unloaded.
std::shared_ptr<const ModuleList> CurrentModules();

// Called, with no lock held, each time that CurrentModules() finds a change. That may be under
// LibTorch's allocator lock, so it must not wait for the loader's dlopen lock. Set at start-up.
using ModulesCallback = void (*)(const ModuleList&);
inline constinit ModulesCallback on_modules_changed = nullptr;

// For a fork's child, where the thread that held the lock is gone.
void UnlockModules();

// The path of the running executable.
std::string ProgramPath();

// Absolute and without links, or as given if it leads to no file.
std::string RealPath(const std::string& path);

}  // namespace vramtrace::stack
