#include "tracker/report/html/chart.h"

#include <algorithm>
#include <map>

#include "tracker/read/records/limits.h"

namespace vramtrace::html {
namespace {

using format::Block;

// For a whole page. Packed, a moment takes about 4 bytes, and a change 3 to 7.
constexpr Series::Room kOutlineRoom = {100'000, 200'000};
constexpr Series::Room kDetailRoom = {100'000, 500'000};
constexpr size_t kGroups = 4000;
constexpr size_t kSegments = 600;
constexpr size_t kOwners = 7;

size_t Part(size_t whole, double share) {
  return static_cast<size_t>(static_cast<double>(whole) * share) + 1;
}

Series::Room Part(Series::Room room, double share) {
  return {Part(room.moments, share), Part(room.changes, share)};
}

// Returns each group's key in the outline.
std::vector<uint32_t> MakeBands(DeviceChart& chart) {
  std::map<std::string, uint64_t> weights;
  for (const Group& group : chart.sorted.groups) {
    if (!group.is_pooled) weights[group.owner] += group.weight;
  }
  std::vector<std::pair<std::string, uint64_t>> owners(weights.begin(), weights.end());
  std::stable_sort(owners.begin(), owners.end(),
                   [](auto& a, auto& b) { return a.second > b.second; });
  owners.resize(std::min(owners.size(), kOwners));
  std::map<std::pair<std::string, std::string>, uint32_t> keys;
  std::vector<uint32_t> key_of_group;
  for (const Group& group : chart.sorted.groups) {
    const bool is_large = std::any_of(owners.begin(), owners.end(),
                                      [&](auto& owner) { return owner.first == group.owner; });
    const Band band{StandingOf(group), is_large ? group.owner : ""};
    const auto [entry, is_new] =
        keys.try_emplace({band.standing, band.owner}, DeviceChart::kFirstBand + keys.size());
    if (is_new) chart.bands.push_back(band);
    key_of_group.push_back(entry->second);
  }
  return key_of_group;
}

// From `time` on, the device held this much at its highest.
struct Level {
  uint64_t time = 0;
  format::Device device = 0;
  uint64_t bytes = 0;
};

// One device's part of the replay.
class Pen {
 public:
  Pen(DeviceChart& chart, Groups& groups, size_t most_segments)
      : chart_(chart), groups_(groups), most_segments_(most_segments), keys_(MakeBands(chart)) {}

  void Take(const Block& block, uint64_t time, int32_t sign) {
    const int64_t bytes = sign * static_cast<int64_t>(block.size);
    ++event_;
    if (chart_.sorted.has_segments && sign > 0) live_blocks_.insert({block.id, block});
    if (chart_.sorted.has_segments && sign < 0) live_blocks_.erase(block.id);
    if (chart_.sorted.has_segments && block.kind != format::BlockKind::kTensor)
      chart_.outline.Add({DeviceChart::kReserved, 0, bytes});
    if (!block.is_segment) {
      const uint32_t group = groups_.Of(block);
      live_ += bytes;
      chart_.outline.Add({keys_[group], 0, bytes});
      chart_.detail.Add({group, sign, bytes});
      chart_.detail.Step(time, event_, live_);
    }
    SetLevel(time, level_);
  }

  void SetLevel(uint64_t time, uint64_t level) {
    level_ = level;
    const uint64_t thinned = std::min(level - std::min(level, live_), format::kMaxLiveBytes);
    if (thinned != thinned_)
      chart_.outline.Add({DeviceChart::kThinned, 0, static_cast<int64_t>(thinned - thinned_)});
    thinned_ = thinned;
    chart_.outline.Step(time, event_, live_ + thinned);
  }

  void Keep(const Mark& mark, bool is_itemised) {
    chart_.outline.Pin();
    chart_.detail.Pin();
    if (mark.label.empty() || !is_itemised) return;
    std::vector<Block> blocks;
    blocks.reserve(live_blocks_.size());
    for (const auto& [id, block] : live_blocks_) blocks.push_back(block);
    analysis::SegmentMap map = analysis::MapSegments(
        std::move(blocks), most_segments_, [&](const Block& block) { return groups_.Of(block); });
    map.label = mark.label;
    map.time = mark.time;
    if (map.count != 0) chart_.maps.push_back(std::move(map));
  }

  bool is_at_peak() const { return event_ == chart_.sorted.peak_event; }
  bool has_map() const { return !chart_.maps.empty(); }

 private:
  DeviceChart& chart_;
  Groups& groups_;
  size_t most_segments_;
  std::vector<uint32_t> keys_;
  absl::flat_hash_map<uint64_t, Block> live_blocks_;
  uint64_t event_ = 0;
  uint64_t live_ = 0;
  uint64_t level_ = 0;
  uint64_t thinned_ = 0;
};

class Plotter : public trace::Observer {
 public:
  Plotter(const trace::Outline& outline, std::map<format::Device, Pen> pens,
          std::vector<Mark> marks)
      : outline_(outline), pens_(std::move(pens)), marks_(std::move(marks)) {
    std::stable_sort(marks_.begin(), marks_.end(),
                     [](auto& a, auto& b) { return a.time < b.time; });
  }

  void OnSample(const format::Sample& sample) override {
    for (const format::Usage& usage : sample.usage)
      levels_.push_back({last_sample_, usage.device, usage.peak});
    last_sample_ = std::max(last_sample_, sample.time);
  }
  void OnAllocate(const Block& block) override { Take(block, block.time, 1); }
  void OnFree(const Block& block, uint64_t time) override { Take(block, time, -1); }

  void Finish() {
    Reach(UINT64_MAX);
    for (auto& [device, pen] : pens_) {
      if (!pen.has_map()) pen.Keep({outline_.end_time, "at the end"}, true);
    }
  }

 private:
  void Take(const Block& block, uint64_t time, int32_t sign) {
    Reach(time);
    Pen& pen = pens_.at(block.device);
    pen.Take(block, time, sign);
    if (pen.is_at_peak()) pen.Keep({time, "at the peak"}, time > outline_.events_begin);
  }

  // Without samples, the folds still say how high each went.
  void CompleteLevels() {
    has_levels_ = true;
    if (outline_.events_begin == 0) return;
    const bool has_samples = !levels_.empty();
    for (const format::Fold& fold : outline_.folds) {
      if (has_samples || fold.end_block == 0) continue;
      for (const format::Usage& usage : fold.usage) {
        levels_.push_back({fold.begin_time, usage.device, usage.peak});
        levels_.push_back({fold.end_time, usage.device, usage.live});
      }
    }
    std::erase_if(levels_, [&](const Level& level) { return level.time >= outline_.events_begin; });
    std::stable_sort(levels_.begin(), levels_.end(),
                     [](auto& a, auto& b) { return a.time < b.time; });
    for (const auto& [device, pen] : pens_) levels_.push_back({outline_.events_begin, device, 0});
  }

  // A level applies to the events at its time, and a mark comes after them.
  void Reach(uint64_t time) {
    if (!has_levels_) CompleteLevels();
    for (;;) {
      const bool has_level = next_level_ < levels_.size() && levels_[next_level_].time <= time;
      const bool has_mark = next_mark_ < marks_.size() && marks_[next_mark_].time < time;
      if (has_level && (!has_mark || levels_[next_level_].time <= marks_[next_mark_].time)) {
        const Level& level = levels_[next_level_++];
        if (const auto pen = pens_.find(level.device); pen != pens_.end())
          pen->second.SetLevel(level.time, level.bytes);
      } else if (has_mark) {
        const Mark& mark = marks_[next_mark_++];
        for (auto& [device, pen] : pens_) pen.Keep(mark, mark.time >= outline_.events_begin);
      } else {
        return;
      }
    }
  }

  const trace::Outline& outline_;
  std::map<format::Device, Pen> pens_;
  std::vector<Mark> marks_;
  std::vector<Level> levels_;
  size_t next_mark_ = 0;
  size_t next_level_ = 0;
  uint64_t last_sample_ = 0;
  bool has_levels_ = false;
};

}  // namespace

std::string StandingOf(const Group& group) {
  if (group.finding != nullptr) return std::string(NameOf(group.finding->verdict));
  return group.is_older ? "older" : "working";
}

size_t MostGroups(double share) { return Part(kGroups, share); }

absl::StatusOr<std::vector<DeviceChart>> Chart(trace::Trace& trace, const Claims& claims,
                                               std::vector<Mark> marks, double share,
                                               CallTree& tree) {
  Groups groups(trace, claims);
  if (absl::Status status = groups.Gather(MostGroups(share), tree); !status.ok()) return status;
  // A device whose blocks were all freed before the events begin still has its folds' figures.
  std::map<format::Device, DeviceGroups> devices = groups.devices();
  for (const format::Fold& fold : trace.outline().folds) {
    for (const format::Usage& usage : fold.usage) devices[usage.device];
  }
  double events = 1;
  for (const auto& [device, sorted] : devices) events += static_cast<double>(sorted.events);
  const auto count = static_cast<double>(devices.size());
  std::vector<DeviceChart> charts;
  charts.reserve(devices.size());  // The pens point into it.
  std::map<format::Device, Pen> pens;
  for (auto& [device, sorted] : devices) {
    const double own = share * (0.8 * static_cast<double>(sorted.events) / events + 0.2 / count);
    const Series::Extent extent{sorted.events, trace.outline().end_time};
    charts.push_back({.device = device,
                      .sorted = std::move(sorted),
                      .outline = Series(Part(kOutlineRoom, own), extent),
                      .detail = Series(Part(kDetailRoom, own), extent)});
    pens.try_emplace(device, charts.back(), groups, Part(kSegments, std::max(share, 0.25)));
  }
  Plotter plotter(trace.outline(), std::move(pens), std::move(marks));
  if (absl::Status status = trace.Replay(plotter); !status.ok()) return status;
  plotter.Finish();
  for (DeviceChart& chart : charts) {
    chart.outline.Finish();
    chart.detail.Finish();
  }
  return charts;
}

}  // namespace vramtrace::html
