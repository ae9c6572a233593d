#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <semaphore>

#include "tests/host/host.h"

extern "C" void ChurnInLibrary();
extern "C" void SetForkHandlers(void (*before)(), void (*after)());

namespace host {
namespace {

void UsePlugin() {
  void* plugin = dlopen(PLUGIN, RTLD_NOW);
  if (plugin == nullptr) std::abort();
  reinterpret_cast<void (*)()>(dlsym(plugin, "ChurnInLibrary"))();
  dlclose(plugin);
}

// Runs `work` while another thread is in a callback of dl_iterate_phdr, and so has the loader's
// lock. threadpoolctl waits there for Python's GIL.
void WhileModulesAreListed(void (*work)()) {
  static std::binary_semaphore entered(0);
  static std::binary_semaphore may_leave(0);
  const std::jthread lister([] {
    const auto visit = [](dl_phdr_info* /*module*/, size_t /*size*/, void* program) {
      entered.release();
      may_leave.acquire();
      return dlsym(program, "puts") != nullptr ? 1 : 0;
    };
    dl_iterate_phdr(visit, dlopen(nullptr, RTLD_NOW));
  });
  entered.acquire();
  work();
  may_leave.release();
}

}  // namespace

// Its test sets HOST_STATICS.
SCENARIO(static_constructors_and_destructors) {
  ChurnInLibrary();
  UsePlugin();
  std::atexit([] { Churn(1); });
}

SCENARIO(dlclose_during_allocations_and_snapshots) {
  const Crowd allocating(1, [](unsigned round) { Churn(round % 1024); });
  const Crowd searching(1, [](unsigned /*round*/) { Snapshot(); });
  for (int i = 0; i < 50; ++i) UsePlugin();
  std::printf("unloaded %d\n", dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD) == nullptr);
}

// It keeps a block of 2 MiB from the first, and one of 3 MiB from the second.
SCENARIO(one_plugin_takes_anothers_address) {
  static void* volatile first;
  static void* volatile second;
  void* places[2];
  Churn();  // So that the tracker maps nothing between the two.
  for (const size_t i : {0, 1}) {
    void* plugin = dlopen(i == 0 ? PLUGIN : OTHER_PLUGIN, RTLD_NOW);
    places[i] = dlsym(plugin, "AllocateInLibrary");
    void* volatile& kept = i == 0 ? first : second;
    kept = reinterpret_cast<void* (*)(size_t)>(places[i])((2 + i) << 20);
    dlclose(plugin);
  }
  std::printf("same address %d\n", places[0] == places[1]);
}

SCENARIO(fork_handler_uses_the_loader) {
  SetForkHandlers([] {}, [] { dlclose(dlopen(nullptr, RTLD_NOW)); });
  std::printf("status %d\n", StatusOfChild([] {}));
}

SCENARIO(fork_handler_awaits_a_thread_in_the_loader) {
  Churn();
  SetForkHandlers([] { std::thread([] { dlclose(dlopen(nullptr, RTLD_NOW)); }).join(); }, [] {});
  std::printf("status %d\n", StatusOfChild([] {}));
}

SCENARIO(dlerror_is_the_programs) {
  dlopen("no such library", RTLD_NOW);
  Snapshot();
  std::puts(dlerror());
  Churn(1);
  std::printf("then none %d\n", dlerror() == nullptr);
}

SCENARIO(allocate_while_modules_are_listed) {
  UsePlugin();
  WhileModulesAreListed([] {
    Churn(1);
    Snapshot();
  });
}

// The child inherits the loader's lock taken, for good.
SCENARIO(fork_while_modules_are_listed) {
  WhileModulesAreListed([] { std::printf("status %d\n", StatusOfChild([] { Churn(1); })); });
}

}  // namespace host
