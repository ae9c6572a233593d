// A LibTorch worker: a training step, and threads that allocate. It keeps to ATen's own headers,
// which compile several times faster than <torch/torch.h>.
//
//   libtorch DEVICE [RECORDER_LIBRARY STACKS]
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

#include "serve.h"

namespace {

constexpr int kLayers = 8;
constexpr int kWidth = 256;
constexpr int kBatch = 32;
constexpr int kAllocationsInTurn = 24'000;

class Training {
 public:
  explicit Training(at::Device device)
      : inputs_(at::randn({kBatch, kWidth}, device)),
        targets_(at::randn({kBatch, kWidth}, device)) {
    for (int layer = 0; layer < kLayers; ++layer) {
      parameters_.push_back(at::randn({kWidth, kWidth}, device).div_(16).requires_grad_());
      parameters_.push_back(at::randn({kWidth}, device).div_(16).requires_grad_());
    }
  }

  void Step() {
    at::Tensor values = inputs_;
    for (size_t i = 0; i < parameters_.size(); i += 2) {
      values = at::linear(values, parameters_[i], parameters_[i + 1]).tanh();
    }
    const at::Tensor loss = at::mse_loss(values, targets_);
    loss.backward();
    const c10::AutoGradMode no_grad(false);
    for (at::Tensor& parameter : parameters_) {
      parameter.sub_(parameter.grad(), 0.01);
      parameter.mutable_grad().reset();
    }
    loss.item();  // Waits for the card.
  }

 private:
  at::Tensor inputs_;
  at::Tensor targets_;
  std::vector<at::Tensor> parameters_;
};

// Keeps this thread to one of the cores that it may use.
void TakeCore(int index) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  index %= CPU_COUNT(&cores);
  int core = 0;
  while (!CPU_ISSET(core, &cores) || index-- > 0) ++core;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

// The wall time from the first thread's start to the last one's end, over all their allocations.
bench::Turn AllocateOnThreads(int count, at::Device device) {
  std::vector<double> starts(count);
  std::vector<double> ends(count);
  std::atomic<int> warm = 0;
  const auto allocate = [device](int times) {
    for (int i = 0; i < times; ++i) at::empty({256}, device);
  };
  std::vector<std::thread> threads;
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      TakeCore(index);
      allocate(100);
      ++warm;
      while (warm < count) std::this_thread::yield();
      starts[index] = bench::Now();
      allocate(kAllocationsInTurn / count);
      ends[index] = bench::Now();
    });
  }
  for (std::thread& thread : threads) thread.join();
  const double wall =
      *std::max_element(ends.begin(), ends.end()) - *std::min_element(starts.begin(), starts.end());
  return {wall / kAllocationsInTurn, kAllocationsInTurn};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::fprintf(stderr, "usage: libtorch DEVICE [RECORDER_LIBRARY STACKS]\n");
    return 2;
  }
  const at::Device device(argv[1]);
  Training training(device);
  if (argc == 4) {
    void* library = dlopen(argv[2], RTLD_NOW);
    void* start = library != nullptr ? dlsym(library, "StartRecorder") : nullptr;
    if (start == nullptr) {
      std::fprintf(stderr, "PyTorch's recorder does not link from C++: %s\n", dlerror());
      return 1;
    }
    reinterpret_cast<void (*)(const char*)>(start)(argv[3]);
  }
  training.Step();
  bench::Serve({
      {"libtorch", [&] { return bench::Repeat(10, 4 * kLayers, [&] { training.Step(); }); }},
      {"one-thread", [&] { return AllocateOnThreads(1, device); }},
      {"eight-threads", [&] { return AllocateOnThreads(8, device); }},
  });
}
