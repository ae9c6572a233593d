// Three folds over a LibTorch data loader: two that wait for it, and one that is slow by itself.
#include <torch/cuda.h>
#include <torch/data.h>
#include <vramtrace/vramtrace.h>

#include <chrono>
#include <thread>

namespace {

using std::chrono::milliseconds;

class Files : public torch::data::Dataset<Files> {
 public:
  explicit Files(milliseconds delay) : delay_(delay) {}

  torch::data::Example<> get(size_t /*index*/) override {
    std::this_thread::sleep_for(delay_);
    return {torch::ones({16}), torch::zeros({1})};
  }
  std::optional<size_t> size() const override { return 32; }

 private:
  milliseconds delay_;
};

void Train(const char* name, size_t workers, milliseconds reading, milliseconds thinking) {
  const vramtrace::Fold fold(name);
  const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
  const torch::Tensor weight = torch::ones({16}, torch::device(device).requires_grad(true));
  const auto loader = torch::data::make_data_loader(
      Files(reading).map(torch::data::transforms::Stack<>()),
      torch::data::DataLoaderOptions().batch_size(2).workers(workers));
  for (const auto& batch : *loader) {  // The loop.
    std::this_thread::sleep_for(thinking);
    (batch.data.to(device) * weight).sum().backward();
  }
}

}  // namespace

int main() {
  Train("loads", 0, milliseconds(20), {});
  Train("awaits", 1, milliseconds(20), {});
  Train("thinks", 1, {}, milliseconds(40));
}
