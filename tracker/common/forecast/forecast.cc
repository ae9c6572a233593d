#include "tracker/common/forecast/forecast.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "tracker/common/base/size.h"

namespace vramtrace::forecast {
namespace {

using format::Usage;

// Less than this in all is not worth a line.
constexpr uint64_t kLeastBytes = 1 << 20;
constexpr size_t kRecentFolds = 8;
// So many rises in a row are a slope, whatever came before.
constexpr size_t kSteadyFolds = 3;

// The device's usage in each fold, in the order that they ended.
std::vector<Usage> SeriesOf(std::span<const format::Fold> folds, format::Device device) {
  std::vector<const format::Fold*> ended;
  for (const format::Fold& fold : folds) {
    if (fold.end_block != 0) ended.push_back(&fold);
  }
  std::stable_sort(ended.begin(), ended.end(),
                   [](auto* a, auto* b) { return a->end_time < b->end_time; });
  std::vector<Usage> series(ended.size());
  for (size_t i = 0; i < ended.size(); ++i) {
    for (const Usage& usage : ended[i]->usage) {
      if (usage.device == device) series[i] = usage;
    }
  }
  return series;
}

// What each of the recent folds added. The first has the one-time costs in it, so it is left out.
std::vector<int64_t> RecentSteps(const std::vector<Usage>& series) {
  std::vector<int64_t> steps;
  for (size_t i = std::max(series.size(), kRecentFolds + 1) - kRecentFolds; i < series.size(); ++i)
    steps.push_back(static_cast<int64_t>(series[i].live - series[i - 1].live));
  return steps;
}

std::optional<Swing> SwingOf(const std::vector<Usage>& series) {
  const std::vector<int64_t> steps = RecentSteps(series);
  const auto is_rise = [](int64_t step) { return step > 0; };
  if (steps.size() < 2 ||
      std::ranges::all_of(std::span(steps).last(std::min(steps.size(), kSteadyFolds)), is_rise))
    return std::nullopt;
  const uint64_t now = series.back().live;
  Swing swing{.folds = static_cast<int>(steps.size()),
              .rises = static_cast<int>(std::ranges::count_if(steps, is_rise)),
              .lowest = now,
              .highest = now};
  for (const Usage& before : std::span(series).last(steps.size() + 1).first(steps.size())) {
    swing.lowest = std::min(swing.lowest, before.live);
    swing.highest = std::max(swing.highest, before.live);
    swing.has_been_higher |= before.live >= now;
  }
  return swing.lowest < swing.highest ? std::optional(swing) : std::nullopt;
}

// How much higher than in the last fold the need for memory is, `folds` later. A leftover that is
// carved from a larger cached segment pins it, and the work must then have another, so the need
// rises by whole segments.
uint64_t RiseAfter(uint64_t folds, uint64_t growth, const Usage& last) {
  if (last.carved <= growth / 2 || last.carved > growth || last.segment < last.carved)
    return folds * growth;
  const uint64_t beyond = folds - std::min(folds, last.segment_free / last.carved);
  const uint64_t per_segment = last.segment / last.carved;
  return folds * (growth - last.carved) + last.segment_free +
         (beyond + per_segment - 1) / per_segment * last.segment;
}

std::string Size(uint64_t bytes) { return FormatSize(static_cast<int64_t>(bytes)); }

}  // namespace

std::optional<Forecast> Predict(std::span<const format::Fold> folds, format::Device device) {
  const std::vector<Usage> series = SeriesOf(folds, device);
  if (series.size() < 2 || series.end()[-2].live == 0) return std::nullopt;
  std::vector<int64_t> steps = RecentSteps(series);
  // The lower median, so that one step up is not taken for a slope.
  std::sort(steps.begin(), steps.end());
  int64_t growth = steps[(steps.size() - 1) / 2];
  if (const std::optional<Swing> swing = SwingOf(series)) {
    // A leak in every second fold has all its size in the median, and half in the mean.
    const auto rise =
        static_cast<int64_t>(series.back().live - series.end()[-1 - swing->folds].live);
    growth = std::min(growth, rise / swing->folds);
    if (swing->highest > series.back().live) growth = 0;
  }
  const Usage& last = series.back();
  if (growth <= 0 || last.live < series.front().live + kLeastBytes) return std::nullopt;
  Forecast forecast{.growth = static_cast<uint64_t>(growth), .capacity = last.capacity};
  if (last.capacity != 0) {
    const uint64_t room = last.capacity - std::min(last.capacity, last.peak);
    uint64_t fitting = 0;
    for (uint64_t step = std::bit_floor(room / forecast.growth); step != 0; step /= 2) {
      if (RiseAfter(fitting + step, forecast.growth, last) <= room) fitting += step;
    }
    forecast.oom_fold = series.size() + fitting;
  }
  return forecast;
}

std::optional<Swing> FindSwing(std::span<const format::Fold> folds, format::Device device) {
  return SwingOf(SeriesOf(folds, device));
}

std::optional<Overlap> FindOverlap(std::span<const format::Fold> folds, format::Device device) {
  const std::vector<Usage> series = SeriesOf(folds, device);
  if (series.size() < 2) return std::nullopt;
  const Usage& last = series.back();
  if (last.overlap < std::max(kLeastBytes, last.own_peak / 20)) return std::nullopt;
  const bool is_raised = last.peak >= last.own_peak + std::max(kLeastBytes, last.peak / 100);
  return Overlap{last.overlap, last.peak, is_raised ? last.own_peak : last.peak};
}

std::string Sentence(const Forecast& forecast, format::Device device) {
  std::string text =
      "each fold leaves " + Size(forecast.growth) + " more on " + format::DeviceName(device);
  if (!forecast.oom_fold) return text;
  return text + "; at this rate its " + Size(forecast.capacity) + " will run out in fold " +
         std::to_string(*forecast.oom_fold);
}

std::string Sentence(const Overlap& overlap, format::Device device) {
  std::string text = Size(overlap.bytes) + " of the previous fold is still alive on " +
                     format::DeviceName(device) + " while the next is built";
  if (overlap.peak_without >= overlap.peak) return text + ", though not at the peak";
  return text + ", which raises the peak from " + Size(overlap.peak_without) + " to " +
         Size(overlap.peak);
}

}  // namespace vramtrace::forecast
