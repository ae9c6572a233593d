// Arms PyTorch's recorder from C++. It is a library of its own, so that a LibTorch without the
// function loses only the recorder's arms.
#include <torch/csrc/cuda/memory_snapshot.h>

extern "C" void StartRecorder(const char* stacks) {
  const std::optional<std::string> all = "all";
  torch::cuda::_record_memory_history(all, all, std::string(stacks), size_t{100'000});
}
