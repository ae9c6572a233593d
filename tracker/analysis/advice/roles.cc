#include "tracker/analysis/advice/roles.h"

namespace vramtrace::advice {
namespace {

using format::Role;

struct RoleRule {
  std::string_view in_function;
  std::string_view in_file;
  Role role;
};

constexpr RoleRule kRoles[] = {
    {"torch::autograd::Engine::", "", Role::kGradient},
    {"_engine_run_backward", "/torch/autograd/", Role::kGradient},
    {"torch::optim::", "", Role::kOptimizerState},
    {"", "/torch/optim/", Role::kOptimizerState},
    {"forward", "", Role::kActivation},
    {"_call_impl", "/torch/nn/", Role::kActivation},
    {"_apply", "/torch/nn/", Role::kWeight},
    {"__init__", "/torch/nn/", Role::kWeight},
    {"torch::nn::Module::to", "", Role::kWeight},
    {"", "/torch/utils/data/", Role::kInput},
    {"torch::data::", "", Role::kInput},
};

}  // namespace

Role RoleOfFrame(std::string_view function, std::string_view file) {
  for (const RoleRule& rule : kRoles) {
    if (function.find(rule.in_function) != function.npos && file.find(rule.in_file) != file.npos)
      return rule.role;
  }
  return Role::kUnknown;
}

// SGD makes its momentum there.
bool UpdatesWeights(std::string_view function, std::string_view file) {
  return (function.starts_with("_single_tensor_") || function.starts_with("_multi_tensor_")) &&
         !function.ends_with("_sgd") && file.find("/torch/optim/") != file.npos;
}

bool CanBeFused(std::string_view function) {
  return function == "_single_tensor_adam" || function == "_multi_tensor_adam" ||
         function == "_single_tensor_adamw" || function == "_multi_tensor_adamw";
}

}  // namespace vramtrace::advice
