#include "tracker/report/html/series.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace vramtrace::html {
namespace {

constexpr size_t kBatch = 1 << 16;
constexpr uint64_t kFewestStretches = 16;

double Share(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : std::min(static_cast<double>(part) / static_cast<double>(whole), 1.0);
}

}  // namespace

void Series::Step(uint64_t time, uint64_t event, uint64_t total) {
  moments_.push_back({time, event, total, std::exchange(open_changes_, 0)});
  if (moments_.size() - settled_.moments >= kBatch) Settle();
}

void Series::Pin() {
  if (!moments_.empty()) moments_.back().is_pinned = true;
}

void Series::Settle() {
  if (!is_exact()) Thin(settled_.moments, settled_.changes);
  while ((moments_.size() > room_.moments || changes_.size() > room_.changes) &&
         stretches_ != kFewestStretches) {
    stretches_ =
        std::max(is_exact() ? std::bit_ceil(room_.moments) : stretches_ / 2, kFewestStretches);
    Thin(0, 0);
  }
  settled_ = {moments_.size(), changes_.size()};
}

// Half by time and half by events, so that neither a burst nor a slow phase is lost.
uint64_t Series::StretchOf(const Moment& moment) const {
  const double place = Share(moment.event, extent_.events) + Share(moment.time, extent_.end_time);
  return static_cast<uint64_t>(place / 2 * static_cast<double>(stretches_));
}

std::vector<bool> Series::Choose(size_t first_moment) const {
  const size_t count = moments_.size() - first_moment;
  const Moment* moments = moments_.data() + first_moment;
  std::vector<bool> is_kept(count);
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    const uint64_t stretch = StretchOf(moments[begin]);
    size_t highest = begin;
    size_t lowest = begin;
    for (; end < count && StretchOf(moments[end]) == stretch; ++end) {
      if (moments[end].total > moments[highest].total) highest = end;
      if (moments[end].total <= moments[lowest].total) lowest = end;
      if (moments[end].is_pinned) is_kept[end] = true;
    }
    is_kept[highest] = is_kept[lowest] = true;
    // The state before a pause is what lasts through it.
    if (end == count || StretchOf(moments[end]) > stretch + 1) is_kept[end - 1] = true;
  }
  return is_kept;
}

// In place: what is written never overtakes what is read.
void Series::Thin(size_t first_moment, size_t first_change) {
  const std::vector<bool> is_kept = Choose(first_moment);
  std::vector<Change> sums;  // By key.
  std::vector<uint32_t> keys;
  std::vector<bool> is_listed;
  Room out = {first_moment, first_change};
  for (size_t i = 0, read = first_change; i < is_kept.size(); ++i) {
    Moment moment = moments_[first_moment + i];
    for (const size_t end = read + moment.changes; read < end; ++read) {
      const Change& change = changes_[read];
      if (change.key >= sums.size()) {
        sums.resize(change.key + 1);
        is_listed.resize(sums.size());
      }
      if (!is_listed[change.key]) keys.push_back(change.key);
      is_listed[change.key] = true;
      Change& sum = sums[change.key];
      sum = {change.key, sum.blocks + change.blocks, sum.bytes + change.bytes};
    }
    if (!is_kept[i]) continue;
    std::sort(keys.begin(), keys.end());
    moment.changes = 0;
    for (const uint32_t key : keys) {
      const Change sum = std::exchange(sums[key], {});
      is_listed[key] = false;
      if (sum.blocks == 0 && sum.bytes == 0) continue;
      changes_[out.changes++] = sum;
      ++moment.changes;
    }
    keys.clear();
    moments_[out.moments++] = moment;
  }
  moments_.resize(out.moments);
  changes_.resize(out.changes);
}

}  // namespace vramtrace::html
