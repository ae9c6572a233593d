#include "tracker/analysis/replay/estimates.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/leaks/layers.h"
#include "tracker/analysis/replay/replay.h"

namespace vramtrace::analysis {
namespace {

class Estimator {
 public:
  explicit Estimator(const Workload& workload)
      : workload_(workload), peak_(FindLivePeak(workload)) {}

  // Activations and their gradients halve, but for those of losses and norms, and each weight gets
  // a copy of half its size.
  Saving MixedPrecision() const {
    Saving saving{
        Saving::kMixedPrecision, 0, "",
        absl::StrCat("at most, by mixed precision if it is in float32: with torch.autocast(\"",
                     workload_.device >= 0 ? "cuda" : "cpu", "\", dtype=torch.bfloat16)")};
    if (std::ranges::any_of(workload_.sites, &CallSite::is_autocast)) return saving;
    saving.bytes = SavedBy([&](const Request& request) {
      const Phase phase = workload_.SiteOf(request).phase;
      const bool is_weight = request.role == format::Role::kWeight;
      const bool is_activation =
          !workload_.SiteOf(request).stays_float32 &&
          (phase == Phase::kForward || (phase == Phase::kBackward && !OutlivesBackward(request)));
      return Revision{is_weight       ? request.size + request.size / 2
                      : is_activation ? request.size / 2
                                      : request.size};
    });
    return saving;
  }

  // Of the numbered layers in one container, each keeps only its last result until the backward
  // pass. The largest keeps everything, and stands for the one that is being computed again.
  Saving Checkpointing() const {
    std::map<std::string, std::map<uint32_t, uint64_t>> saved_by_container;
    std::vector<std::optional<NumberedLayer>> places;  // By site.
    places.reserve(workload_.sites.size());
    for (const CallSite& site : workload_.sites)
      places.push_back(NumberedLayerOf(site.model, site.layer));
    for (const Request& request : workload_.requests) {
      const std::optional<NumberedLayer>& place = places[request.site];
      if (place && request.IsLiveAt(peak_.moment) && IsSavedForBackward(request))
        saved_by_container[place->container][place->number] += request.size;
    }
    Saving best{Saving::kCheckpointing};
    for (const auto& [container, layers] : saved_by_container) {
      if (layers.size() < 2) continue;
      const uint32_t largest =
          std::ranges::max_element(layers, {}, [](auto& one) { return one.second; })->first;
      const std::string& name = container;
      const auto is_dropped = [&](const Request& request) {
        const std::optional<NumberedLayer>& place = places[request.site];
        return place && place->number != largest && place->container == name &&
               IsSavedForBackward(request);
      };
      absl::flat_hash_map<std::pair<size_t, uint32_t>, uint64_t>
          last_results;  // By step and layer.
      const auto key_of = [&](const Request& request) {
        return std::pair(workload_.StepsBy(request.made), places[request.site]->number);
      };
      bool is_in_transformers = false;
      for (const Request& request : workload_.requests) {
        if (!is_dropped(request)) continue;
        last_results[key_of(request)] = request.block;
        is_in_transformers |= workload_.SiteOf(request).is_in_transformers;
      }
      const uint64_t bytes = SavedBy([&](const Request& request) {
        const bool is_freed = is_dropped(request) && last_results[key_of(request)] != request.block;
        return Revision{request.size, is_freed ? request.made : kNever};
      });
      if (bytes <= best.bytes) continue;
      best = {
          Saving::kCheckpointing, bytes, container,
          absl::StrCat("checkpoint the layers of ", container, ": ",
                       is_in_transformers
                           ? "model.gradient_checkpointing_enable()"
                           : "torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)")};
    }
    return best;
  }

  Saving SmallerOptimizer() const {
    constexpr uint64_t kFloatsPerByte = 4;
    const uint64_t bytes = SavedBy([&](const Request& request) {
      return Revision{workload_.SiteOf(request).makes_state ? request.size / kFloatsPerByte
                                                            : request.size};
    });
    return {Saving::kSmallerOptimizer, bytes, "",
            "an optimizer with a quarter of the state, such as an 8-bit one; this changes results"};
  }

  Saving FusedOptimizer() const {
    const uint64_t bytes = SavedBy([&](const Request& request) {
      return Revision{workload_.SiteOf(request).can_be_fused ? 0 : request.size};
    });
    return {Saving::kFusedOptimizer, bytes, "", "give the optimizer fused=True"};
  }

 private:
  bool IsSavedForBackward(const Request& request) const {
    const auto next = std::ranges::upper_bound(workload_.backward_passes, request.made);
    return workload_.SiteOf(request).phase == Phase::kForward && request.freed != kNever &&
           next != workload_.backward_passes.end() && request.freed > *next;
  }

  // As a weight's gradient does: the next allocation after its free is of no backward pass.
  bool OutlivesBackward(const Request& request) const {
    const auto next =
        std::ranges::upper_bound(workload_.requests, request.freed, {}, &Request::made);
    return next == workload_.requests.end() || workload_.SiteOf(*next).phase != Phase::kBackward ||
           workload_.StepsBy(next->made) != workload_.StepsBy(request.made);
  }

  uint64_t SavedBy(const std::function<Revision(const Request&)>& revise) const {
    return peak_.bytes - std::min(peak_.bytes, FindLivePeak(Revised(workload_, revise)).bytes);
  }

  const Workload& workload_;
  const LivePeak peak_;
};

}  // namespace

std::vector<Saving> EstimateSavings(const Workload& workload, bool may_halve) {
  const Estimator estimator(workload);
  std::vector<Saving> savings;
  if (may_halve) savings.push_back(estimator.MixedPrecision());
  if (workload.backward_passes.empty()) return savings;
  savings.push_back(estimator.Checkpointing());
  savings.push_back(estimator.SmallerOptimizer());
  savings.push_back(estimator.FusedOptimizer());
  return savings;
}

}  // namespace vramtrace::analysis
