#include "tracker/shim/session/pacer.h"

#include <algorithm>
#include <string>

#include "tracker/shim/runtime/settings.h"

namespace vramtrace::session {
namespace {

constexpr int kFreeFolds = 5;
// Up to this many, graphs may spend in advance what a run of kManyFolds such folds would allow.
constexpr int kFewFolds = 16;
constexpr int kManyFolds = 1000;
constexpr int kLongFoldPerGraphTime = 12;
constexpr auto kLongFold = std::chrono::seconds(1);
constexpr int kFreeSurprises = 2;
constexpr int kRunTimePerSurpriseTime = 12;
constexpr int64_t kLeastSurprise = 1 << 20;

}  // namespace

uint32_t GraphEvery() { return GetSettings().graph_every; }

Pacer::Due Pacer::ByTime(Duration work) const {
  const bool is_few = folds_ <= kFewFolds;
  if (folds_ <= kFreeFolds || (is_few && spent_ < work * kManyFolds / kRunTimePerGraphTime))
    return Due::kWhole;
  if (work < last_cost_ * kLongFoldPerGraphTime && spent_ >= work_ / kRunTimePerGraphTime)
    return Due::kNothing;
  return is_few || work >= kLongFold ? Due::kWhole : Due::kGraph;
}

// It takes two folds in a row, so that the graph shows which holder gathers.
bool Pacer::IsSurprising(std::span<const format::Usage> usage) {
  bool is_surprising = false;
  for (const format::Usage& device : usage) {
    Trend& trend = trends_[device.device];
    const bool was_high = trend.excess >= kLeastSurprise;
    trend.step = static_cast<int64_t>(device.live) - trend.live;
    trend.live += trend.step;
    trend.excess = std::max<int64_t>(trend.excess + trend.step - trend.rate - trend.rate / 4, 0);
    is_surprising |= was_high && trend.excess >= kLeastSurprise;
  }
  return is_surprising;
}

Pacer::Due Pacer::EndFold(Duration work, std::span<const format::Usage> usage) {
  work_ += work;
  const bool is_counted = every_ != 0 && folds_ % every_ == 0;
  ++folds_;
  const bool is_surprising = IsSurprising(usage);
  const Due due = every_ == 0 ? ByTime(work) : is_counted ? Due::kWhole : Due::kNothing;
  if (due != Due::kNothing || !is_surprising) return due;
  if (surprises_ < kFreeSurprises) {
    ++surprises_;
    return Due::kGraph;
  }
  return every_ == 0 && spent_ < work_ / kRunTimePerSurpriseTime ? Due::kGraph : Due::kNothing;
}

void Pacer::AddGraph(Duration cost) {
  spent_ += last_cost_ = cost;
  const int64_t folds = std::max<int64_t>(folds_ - folds_at_graph_, 1);
  for (auto& [device, trend] : trends_) {
    const int64_t mean = (trend.live - trend.live_at_graph) / folds;
    // What the first fold leaves is mostly there once.
    trend.rate = folds_ > 1 ? std::max<int64_t>({trend.step, mean, 0}) : 0;
    trend.live_at_graph = trend.live;
    trend.excess = 0;
  }
  folds_at_graph_ = folds_;
}

}  // namespace vramtrace::session
