// The program that `doctor` tracks to try the driver. It finds the driver's functions as the CUDA
// runtime does, and needs no CUDA header.
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/probe.h"

namespace vramtrace::cli {
namespace {

// A global, so that the search for holders has one to find.
volatile uint64_t probe_block = 0;

void Say(const char* name, const std::string& value) {
  std::printf("%s=%s\n", name, value.c_str());
  std::fflush(stdout);
}

class Driver {
 public:
  explicit Driver(void* library) : library_(library) {}

  // For a call that the probe can do without.
  template <class... Arguments>
  int Try(const char* name, Arguments... arguments) const {
    constexpr int kNotFound = 500;
    void* function = dlsym(library_, name);
    return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                               : kNotFound;
  }

  bool Check(const char* name, int error) const {
    const char* text = nullptr;
    if (error == 0) return true;
    Try("cuGetErrorString", error, &text);
    Say("error", std::string(name) +
                     " failed: " + (text != nullptr ? text : "error " + std::to_string(error)));
    return false;
  }

  template <class... Arguments>
  bool Call(const char* name, Arguments... arguments) const {
    return Check(name, Try(name, arguments...));
  }

  bool Allocate(uint64_t* address) const {
    void* function = nullptr;
    if (Try("cuGetProcAddress_v2", "cuMemAlloc", &function, 12000, uint64_t{0}, nullptr) != 0 ||
        function == nullptr)
      return Call("cuMemAlloc_v2", address, kProbeBytes);
    return Check("cuMemAlloc",
                 reinterpret_cast<int (*)(uint64_t*, size_t)>(function)(address, kProbeBytes));
  }

 private:
  void* library_;
};

void TryDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return;
  const Driver driver(library);
  int version = 0;
  driver.Try("cuDriverGetVersion", &version);
  Say("driver", version == 0 ? "CUDA driver"
                             : "driver for CUDA " + std::to_string(version / 1000) + "." +
                                   std::to_string(version % 1000 / 10));
  int count = 0;
  if (!driver.Call("cuInit", 0U) || !driver.Call("cuDeviceGetCount", &count)) return;
  Say("cards", std::to_string(count));
  char name[128] = {};
  if (driver.Try("cuDeviceGetName", &name[0], int{sizeof name - 1}, 0) == 0) Say("card", name);
  void* context = nullptr;
  uint64_t address = 0;
  if (!driver.Call("cuDevicePrimaryCtxRetain", &context, 0) ||
      !driver.Call("cuCtxSetCurrent", context) || !driver.Allocate(&address))
    return;
  probe_block = address;
  Say("cuda", "yes");
}

}  // namespace

int DriverProbe() {
  void* begin = dlsym(RTLD_DEFAULT, "vramtrace_fold_begin");
  void* end = dlsym(RTLD_DEFAULT, "vramtrace_fold_end");
  if (begin == nullptr || end == nullptr) return 1;
  const uint32_t fold = reinterpret_cast<uint32_t (*)(const char*)>(begin)("probe");
  TryDriver();
  reinterpret_cast<void (*)(uint32_t)>(end)(fold);
  return 0;
}

}  // namespace vramtrace::cli
