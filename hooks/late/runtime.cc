#include "hooks/late/late.h"
#include "hooks/loader/search.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/address.h"

namespace vramtrace::late {
namespace {

using recorder::Level;
using recorder::Recorder;

int (*real_malloc)(void**, size_t) = nullptr;
int (*real_free)(void*) = nullptr;
int (*get_device)(int*) = nullptr;

int Malloc(void** address, size_t size) {
  const int error = real_malloc(address, size);
  int device = 0;
  if (error != 0 || size == 0 || get_device(&device) != 0) return error;
  Guarded([&] {
    // A runtime that had not started yet calls the driver's hooks after all.
    const auto known = Recorder::Get().DriverBlockAround(AddressOf(*address));
    if (known && known->address == AddressOf(*address) && known->size == size) return;
    Recorder::Get().Add({.address = AddressOf(*address),
                         .size = size,
                         .device = device,
                         .kind = format::BlockKind::kPlain});
  });
  return error;
}

int Free(void* address) {
  Guarded([&] { Recorder::Get().Remove(Level::kDriver, AddressOf(address)); });
  return real_free(address);
}

template <class Function>
void* Find(Function*& function, const char* name) {
  void* found = loader::FindDefinitions(name, "libcudart").first;
  function = reinterpret_cast<Function*>(found);
  return found;
}

}  // namespace

std::vector<loader::Redirect> RuntimeRedirects() {
  std::vector<loader::Redirect> redirects = {
      {"cudaMalloc", nullptr, reinterpret_cast<void*>(Malloc), "libc10_cuda"},
      {"cudaFree", nullptr, reinterpret_cast<void*>(Free), "libc10_cuda"}};
  loader::WithModulesHeld([&] {
    redirects[0].real = Find(real_malloc, "cudaMalloc");
    redirects[1].real = Find(real_free, "cudaFree");
    Find(get_device, "cudaGetDevice");
  });
  if (real_malloc == nullptr || real_free == nullptr || get_device == nullptr) return {};
  return redirects;
}

}  // namespace vramtrace::late
