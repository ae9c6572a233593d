#include "tracker/analysis/replay/call_site.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "tracker/analysis/advice/allocators.h"
#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/advice/roles.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {

namespace {

constexpr std::string_view kFloat32Operations[] = {"loss",       "cross_entropy", "softmax",
                                                   "layer_norm", "layernorm",     "group_norm"};

}  // namespace

CallSite DescribeCall(const std::vector<SourceFrame>& frames, const std::string& model,
                      const std::string& layer) {
  using format::Role;
  const BlockOwner owner = GuessOwner(frames, model);
  CallSite site{.key = absl::HashOf(layer),
                .line = symbols::SiteAmong(frames),
                .model = owner.model,
                .layer = layer,
                .phase = owner.role == Role::kActivation       ? Phase::kForward
                         : owner.role == Role::kOptimizerState ? Phase::kOptimizer
                                                               : Phase::kOther,
                .builds_model = owner.role == Role::kWeight,
                .makes_state = owner.role == Role::kOptimizerState};
  for (const SourceFrame& frame : frames) {
    site.key = absl::HashOf(site.key, frame.function, frame.file, frame.line);
    // A checkpointed layer runs forward again inside the backward pass.
    if (advice::RoleOfFrame(frame.function, frame.file) == Role::kGradient)
      site.phase = Phase::kBackward;
    if (advice::UpdatesWeights(frame.function, frame.file)) site.phase = Phase::kOptimizer;
    site.is_workspace |= advice::TriesWorkspaces(frame.function);
    site.is_kept_by_library |= advice::FindLibrary(frame.module, frame.function, true) != nullptr;
    site.is_autocast |= frame.function.starts_with("at::autocast::");
    const std::string function = absl::AsciiStrToLower(frame.function);
    site.stays_float32 |= std::ranges::any_of(kFloat32Operations, [&](std::string_view name) {
      return !frame.is_user && function.find(name) != std::string::npos;
    });
    site.can_be_fused |= advice::CanBeFused(frame.function);
    site.is_in_transformers |= frame.file.find("/transformers/models/") != std::string::npos;
  }
  return site;
}

}  // namespace vramtrace::analysis
