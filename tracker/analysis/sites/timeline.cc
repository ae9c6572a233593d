#include "tracker/analysis/sites/timeline.h"

#include <algorithm>

namespace vramtrace::analysis {
namespace {

constexpr uint64_t kPoints = 60;
constexpr size_t kMostSites = 8;

}  // namespace

std::vector<const torch_snapshot::Life*> LiveAfter(const torch_snapshot::History& history,
                                                   size_t steps, format::Device device) {
  const std::span<const torch_snapshot::Step> past = std::span(history.steps).first(steps);
  std::vector<bool> has_ended(history.lives.size());
  for (const torch_snapshot::Step& step : past) {
    if (step.kind == torch_snapshot::Step::kEnd) has_ended[step.index] = true;
  }
  std::vector<const torch_snapshot::Life*> live;
  for (const torch_snapshot::Step& step : past) {
    if (step.kind == torch_snapshot::Step::kBegin && !has_ended[step.index] &&
        history.lives[step.index].device == device)
      live.push_back(&history.lives[step.index]);
  }
  return live;
}

ImportedTimeline TimelineOf(const torch_snapshot::History& history,
                            const torch_snapshot::Device& device, Sites& sites) {
  ImportedTimeline timeline{.events = device.events.size(), .duration = history.end_time};
  const uint64_t width = history.end_time / kPoints + 1;
  uint64_t allocated = 0;
  uint64_t reserved = 0;
  const auto reach = [&](uint64_t time) {
    while (timeline.points.size() <= time / width)
      timeline.points.push_back({timeline.points.size() * width, allocated, allocated, reserved});
  };
  size_t peak_steps = 0;
  for (size_t i = 0; i < history.steps.size(); ++i) {
    const torch_snapshot::Step& step = history.steps[i];
    if (step.kind == torch_snapshot::Step::kOom || history.lives[step.index].device != device.id)
      continue;
    if (step.time != 0) reach(step.time);
    const torch_snapshot::Life& life = history.lives[step.index];
    (life.is_segment ? reserved : allocated) +=
        step.kind == torch_snapshot::Step::kBegin ? life.size : -life.size;
    timeline.peak_reserved = std::max(timeline.peak_reserved, reserved);
    if (allocated > timeline.peak_bytes) {
      timeline.peak_bytes = allocated;
      timeline.peak_time = step.time;
      peak_steps = i + 1;
    }
    if (step.time == 0) {
      timeline.start_bytes = allocated;
      continue;
    }
    ImportedTimeline::Point& point = timeline.points.back();
    point = {point.time, std::min(point.least, allocated), std::max(point.most, allocated),
             std::max(point.reserved, reserved)};
  }
  reach(history.end_time);
  for (const SiteGroup& group : sites.Group(LiveAfter(history, peak_steps, device.id))) {
    if (timeline.peak_sites.size() < kMostSites)
      timeline.peak_sites.push_back({group.origin->site, group.bytes});
  }
  return timeline;
}

}  // namespace vramtrace::analysis
