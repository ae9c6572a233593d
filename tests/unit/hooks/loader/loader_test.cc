// A program that links the shim and nothing that it hooks.
#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cerrno>
#include <string>

#include "tests/driver/snapshots.h"

namespace vramtrace::test {
namespace {

using testing::HasSubstr;

class Plugin {
 public:
  Plugin() : handle_(dlopen(PLUGIN, RTLD_LAZY | RTLD_LOCAL)) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { dlclose(handle_); }

  void* Find(const char* name) const { return dlsym(handle_, name); }

  CUdeviceptr Allocate(size_t size) const {
    return reinterpret_cast<CUdeviceptr (*)(size_t)>(Find("AllocateInPlugin"))(size);
  }

  bool Finds(void* handle, const char* name) const {
    return reinterpret_cast<bool (*)(void*, const char*)>(Find("PluginFinds"))(handle, name);
  }

 private:
  void* handle_;
};

TEST(Loader, HookedNamesDoNotExistWithoutTheirLibrary) {
  for (void* handle : {static_cast<void*>(RTLD_DEFAULT), RTLD_NEXT, dlopen(nullptr, RTLD_NOW)}) {
    for (const char* name : {"cuMemAlloc_v2", "cuGetProcAddress_v2", "_ZN3c109alloc_cpuEm"}) {
      EXPECT_EQ(dlsym(handle, name), nullptr) << name;
      EXPECT_THAT(dlerror(), HasSubstr(name));
    }
  }
}

TEST(Loader, DriverCallWithoutADriverFails) {
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 1), CUDA_ERROR_NOT_INITIALIZED);
}

TEST(Loader, DlsymSearchesFromItsCaller) {
  // From the program the shim is next. From the shim it would not be.
  EXPECT_NE(dlsym(RTLD_NEXT, "vramtrace_snapshot"), nullptr);
  const Plugin plugin;
  EXPECT_TRUE(plugin.Finds(RTLD_NEXT, "cuDeviceGetCount"));
  EXPECT_TRUE(plugin.Finds(RTLD_DEFAULT, "cuDeviceGetCount"));
  EXPECT_FALSE(plugin.Finds(RTLD_NEXT, "PluginFinds"));
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "cuDeviceGetCount"), nullptr);
}

TEST(Loader, HooksLeaveErrnoAndDlerrorAlone) {
  const Plugin plugin;
  auto* allocate = reinterpret_cast<CUdeviceptr (*)(size_t)>(plugin.Find("AllocateInPlugin"));
  allocate(1);  // Starting CUDA loads libraries, with or without the shim.
  EXPECT_NE(plugin.Find("cuMemAlloc_v2"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
  EXPECT_EQ(plugin.Find("no_such_function"), nullptr);
  errno = EDOM;
  const CUdeviceptr address = allocate(100);
  EXPECT_EQ(errno, EDOM);
  EXPECT_THAT(dlerror(), HasSubstr("no_such_function"));
  EXPECT_TRUE(BlockAt(address));
}

TEST(Loader, LocalDriverIsFollowedWhenItIsLoadedAgainElsewhere) {
  Dl_info driver{};
  void* old_function = nullptr;
  {
    const Plugin plugin;
    EXPECT_THAT(BlockAt(plugin.Allocate(100)), IsBlock(format::BlockKind::kPlain, 100));
    old_function = plugin.Find("cuDeviceGetCount");
    ASSERT_NE(dladdr(old_function, &driver), 0);
  }
  ASSERT_EQ(mmap(driver.dli_fbase, 4096, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
            driver.dli_fbase);
  const Plugin plugin;
  ASSERT_NE(plugin.Find("cuDeviceGetCount"), old_function);
  EXPECT_THAT(BlockAt(plugin.Allocate(200)), IsBlock(format::BlockKind::kPlain, 200));
}

TEST(Interposer, BothToolsSeeEachCallOnce) {
  const auto* calls = static_cast<int*>(dlsym(RTLD_DEFAULT, "interposed_calls"));
  if (calls == nullptr) GTEST_SKIP() << "The interposer is not preloaded.";
  const Plugin plugin;
  const uint64_t next_id = Now().info.end_block;
  EXPECT_THAT(BlockAt(plugin.Allocate(100)), IsBlock(format::BlockKind::kPlain, 100));
  EXPECT_EQ(Now().info.end_block, next_id + 1);
  EXPECT_EQ(*calls, 1);
}

}  // namespace
}  // namespace vramtrace::test
