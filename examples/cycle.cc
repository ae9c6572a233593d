// A trainer owns a callback that owns the trainer. Nothing can reach either once the fold ends, and
// neither is ever destroyed. The program is linked with vramtrace, and asks for its own report.
//
//   build/examples/cycle [--fixed]
#include <torch/cuda.h>
#include <torch/nn/modules/linear.h>
#include <vramtrace/torch.h>

#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>

struct Trainer {
  torch::nn::Linear net{1024, 1024};
  double learning_rate = 0.5;
  std::function<void()> on_epoch_end;

  // Teaches the layer to copy its input.
  void Fit() {
    for (int epoch = 0; epoch < 5; ++epoch) {
      const torch::Tensor inputs = torch::randn({64, 1024}, net->weight.device());
      net->zero_grad();
      torch::mse_loss(net(inputs), inputs).backward();
      for (const torch::Tensor& weight : net->parameters()) {
        weight.detach().sub_(weight.grad(), learning_rate);
      }
      on_epoch_end();
    }
  }
};

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";

  for (int k = 0; k < 3; ++k) {
    const vramtrace::Fold fold("fold " + std::to_string(k));
    const auto trainer = std::make_shared<Trainer>();
    trainer->net->to(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
    vramtrace::Own("student", trainer->net);
    if (fixed) {
      // The fix: the trainer outlives its own callback, which therefore need not own it.
      trainer->on_epoch_end = [self = trainer.get()] { self->learning_rate *= 0.9; };
    } else {
      // The leak: the copy of the shared_ptr closes the cycle.
      trainer->on_epoch_end = [self = trainer] { self->learning_rate *= 0.9; };
    }
    trainer->Fit();
  }

  const vramtrace::Report report = vramtrace::Analyze();
  std::cerr << report;
  if (!report.ok()) return 1;
  std::cout << report.surviving_bytes() << " bytes outlive the folds\n";
  // This returns the allocator's cache to the card. Only the fix returns what the cycle holds.
  std::cout << vramtrace::Reclaim() << " bytes reclaimed\n";
}
