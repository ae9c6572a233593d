// Keeps 3 MiB in each of three folds, and prints what Analyze() makes of it as one line of JSON.
#include <ATen/ops/ones.h>
#include <torch/cuda.h>
#include <vramtrace/vramtrace.h>

#include <iostream>
#include <vector>

int main() {
  const auto bytes =
      at::dtype(at::kByte).device(torch::cuda::is_available() ? at::kCUDA : at::kCPU);
  std::vector<at::Tensor> kept;
  for (int k = 0; k < 3; ++k) {
    const vramtrace::Fold fold("fold " + std::to_string(k));
    const at::Tensor scratch = at::ones({5 << 20}, bytes);
    kept.push_back(at::ones({3 << 20}, bytes));
  }

  const vramtrace::Report report = vramtrace::Analyze();
  if (!report.ok() || report.findings().empty()) {
    std::cerr << report;
    return 1;
  }
  const vramtrace::Finding& largest = report.findings().front();
  std::cout << R"({"surviving": )" << report.surviving_bytes() << R"(, "growth": )"
            << report.growth_per_fold() << R"(, "device": ")" << largest.device << R"(", "site": ")"
            << largest.site << "\"}\n";
}
