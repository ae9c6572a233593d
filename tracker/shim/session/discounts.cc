#include "tracker/shim/session/discounts.h"

#include <algorithm>

namespace vramtrace::session {

std::string Discounts::Encode(const Bytes& discount) {
  std::vector<format::Usage> usages;
  for (const auto& [device, bytes] : discount) usages.push_back({device, bytes});
  std::string answer;
  format::Encode(usages, answer);
  return answer;
}

format::Fold Discounts::Apply(const Bytes& discount, format::Fold fold) {
  for (format::Usage& usage : fold.usage) {
    if (const auto bytes = discount.find(usage.device); bytes != discount.end())
      usage.live -= std::min(usage.live, bytes->second);
  }
  return fold;
}

void Discounts::Add(const format::Fold& fold, std::shared_ptr<PendingSnapshot> snapshot) {
  unsettled_.emplace_back(fold, std::move(snapshot));
}

std::vector<format::Fold> Discounts::Settle(bool may_wait) {
  std::vector<format::Fold> folds;
  for (; !unsettled_.empty(); unsettled_.pop_front()) {
    const auto& [fold, snapshot] = unsettled_.front();
    const std::optional<std::string> answer = snapshot ? snapshot->Answer(may_wait) : "";
    if (!answer) break;
    std::string_view bytes = *answer;
    if (std::vector<format::Usage> usages; format::Decode(bytes, usages)) {
      latest_.clear();
      for (const format::Usage& usage : usages) latest_[usage.device] = usage.live;
    }
    folds.push_back(Estimate(fold));
  }
  return folds;
}

}  // namespace vramtrace::session
