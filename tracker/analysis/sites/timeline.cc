#include "tracker/analysis/sites/timeline.h"

#include <algorithm>

namespace vramtrace::analysis {
namespace {

using format::Block;

constexpr uint64_t kPoints = 60;  // Each is a column of the text report.
constexpr size_t kMostPeakSites = 8;

}  // namespace

void MemoryLevel::Apply(const trace::Event& event) {
  ++events;
  has_segments |= event.block.is_segment;
  (event.block.is_segment ? reserved : live) += event.change();
  peak_reserved = std::max(peak_reserved, reserved);
  if (live <= peak) return;
  peak = live;
  peak_event = events;
  peak_time = event.time;
}

void LiveBlocks::Apply(const trace::Event& event) {
  if (event.is_free) {
    by_id_.erase(event.block.id);
  } else {
    by_id_.insert({event.block.id, event.block});
  }
}

std::vector<Block> LiveBlocks::OldestFirst() const {
  std::vector<Block> blocks;
  blocks.reserve(by_id_.size());
  for (const auto& [id, block] : by_id_) blocks.push_back(block);
  std::ranges::sort(blocks, {}, &Block::id);
  return blocks;
}

absl::StatusOr<std::vector<Block>> LiveAfter(trace::Trace& trace, format::Device device,
                                             uint64_t events) {
  LiveBlocks live;
  uint64_t seen = 0;
  absl::Status status = trace.Replay({[&](const trace::Event& event) {
    if (event.block.device == device && seen++ < events) live.Apply(event);
  }});
  if (!status.ok()) return status;
  return live.OldestFirst();
}

absl::StatusOr<ImportedTimeline> TimelineOf(Sites& sites, format::Device device) {
  ImportedTimeline timeline{.duration = sites.trace().outline().end_time};
  const uint64_t width = timeline.duration / kPoints + 1;
  MemoryLevel level;
  const auto add_points_until = [&](uint64_t time) {
    while (timeline.points.size() <= time / width)
      timeline.points.push_back(
          {timeline.points.size() * width, level.live, level.live, level.reserved});
  };
  absl::Status status = sites.trace().Replay({[&](const trace::Event& event) {
    if (event.block.device != device) return;
    if (event.time != 0) add_points_until(event.time);
    level.Apply(event);
    if (event.time == 0) {
      timeline.start_bytes = level.live;
      return;
    }
    ImportedTimeline::Point& point = timeline.points.back();
    point = {point.time, std::min(point.least, level.live), std::max(point.most, level.live),
             std::max(point.reserved, level.reserved)};
  }});
  if (!status.ok()) return status;
  add_points_until(timeline.duration);
  timeline.peak_bytes = level.peak;
  timeline.peak_time = level.peak_time;
  timeline.peak_reserved = level.peak_reserved;
  const absl::StatusOr<std::vector<Block>> at_peak =
      LiveAfter(sites.trace(), device, level.peak_event);
  if (!at_peak.ok()) return at_peak.status();
  for (const SiteGroup& group : sites.Group(*at_peak)) {
    if (timeline.peak_sites.size() < kMostPeakSites)
      timeline.peak_sites.push_back({group.origin->site, group.bytes});
  }
  return timeline;
}

}  // namespace vramtrace::analysis
