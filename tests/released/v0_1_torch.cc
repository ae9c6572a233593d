// <vramtrace/torch.h> of release 0.1. It prints the owners of what it keeps.
#include <vramtrace/torch.h>

#include <iostream>

struct NetImpl : torch::nn::Module {
  NetImpl() { register_parameter("weight", torch::ones({1 << 18})); }
};
using Net = torch::nn::ModuleHolder<NetImpl>;

int main() {
  torch::Tensor table;
  std::shared_ptr<NetImpl> plain;
  std::shared_ptr<NetImpl> held;
  {
    const vramtrace::Fold fold;
    const Net net;
    table = torch::ones({1 << 19});
    plain = std::make_shared<NetImpl>();
    held = net.ptr();
    if (!vramtrace::Own("table", table) || !vramtrace::Own("plain", *plain) ||
        !vramtrace::Own("held", net) || vramtrace::Own("undefined", torch::Tensor()))
      return 1;
  }
  const vramtrace::Report report = vramtrace::Analyze();
  for (const vramtrace::Finding& finding : report.findings())
    std::cout << finding.owner << " " << finding.bytes << "\n";
  return vramtrace::Reclaim() == 0 ? 0 : 1;
}
