#include "hooks/late/late.h"
#include "hooks/malloc/malloc_hooks.h"
#include "tracker/shim/heap/storages.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::late {

bool Attach() {
  timing::Note(timing::Sign::kLate);
  const std::shared_ptr<const stack::ModuleList> modules = stack::CurrentModules();
  const bool has_driver = modules->FindByPrefix("libcuda.so") != nullptr;
  const bool has_torch = modules->FindByPrefix("libc10.so") != nullptr;
  std::vector<loader::Redirect> redirects = heap::JoinHeap();
  const bool has_heap = !redirects.empty();
  if (has_driver) {
    for (const loader::Redirect& redirect : RuntimeRedirects()) redirects.push_back(redirect);
  }
  loader::AddRedirects(std::move(redirects));

  recorder::Recorder& recorder = recorder::Recorder::Get();
  const heap::CpuStorages storages = heap::FindCpuStorages();
  for (const format::Block& block : storages.allocated) recorder.Adopt(block);
  for (const auto& [block, file] : storages.mapped) recorder.Adopt(block, file);
  if (has_torch) {
    recorder.AddNote(has_heap ? "vramtrace was imported after torch, so tensors from before then "
                                "have no stack."
                              : "vramtrace was imported after torch, so tensors from before then "
                                "have no stack, and those on the CPU are not counted.");
  }
  if (has_driver) {
    recorder.AddNote(
        "CUDA had started before vramtrace was imported, so only PyTorch's tensors are tracked, "
        "and not pinned memory or other libraries' allocations. `vramtrace run` sees those too.");
  }
  return has_driver;
}

}  // namespace vramtrace::late
