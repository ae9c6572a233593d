#include "tracker/common/format/slices.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace vramtrace::timing {
namespace {

using format::DeviceWork;
using format::Slice;
using format::Tally;

constexpr double kShortestLength = 256;
constexpr double kBucketsPerDoubling = 8;
constexpr double kLargestFigure = 1e18;  // Whatever a damaged file says.

uint64_t Scaled(uint64_t figure, double factor) {
  return std::llround(std::min(static_cast<double>(figure) * factor, kLargestFigure));
}

template <class Record, class... Fields>
void AddFields(const Record& part, double factor, Record& sum, Fields... fields) {
  ((sum.*fields += Scaled(part.*fields, factor)), ...);
}

}  // namespace

// They are kept in order of what they are looked up by.
Tally& TallyOf(Slice& slice, format::Doing doing, uint32_t stack) {
  const auto at = std::partition_point(slice.tallies.begin(), slice.tallies.end(), [&](auto& one) {
    return std::tie(one.doing, one.stack) < std::tie(doing, stack);
  });
  if (at != slice.tallies.end() && at->doing == doing && at->stack == stack) return *at;
  return *slice.tallies.insert(at, {doing, stack});
}

DeviceWork& WorkOf(Slice& slice, format::Device device) {
  const auto at = std::partition_point(slice.devices.begin(), slice.devices.end(),
                                       [&](const DeviceWork& one) { return one.device < device; });
  if (at != slice.devices.end() && at->device == device) return *at;
  return *slice.devices.insert(at, {device});
}

void AddIdle(const Slice& part, double factor, Slice& sum) {
  for (const Tally& tally : part.tallies) {
    if (tally.idle != 0) TallyOf(sum, tally.doing, tally.stack).idle += Scaled(tally.idle, factor);
  }
}

void AddGpuWork(const Slice& part, double factor, Slice& sum) {
  AddFields(part, factor, sum, &Slice::busy);
  for (const DeviceWork& work : part.devices) {
    DeviceWork& total = WorkOf(sum, work.device);
    AddFields(work, factor, total, &DeviceWork::busy, &DeviceWork::launches,
              &DeviceWork::pageable_in, &DeviceWork::pinned_in, &DeviceWork::pageable_out,
              &DeviceWork::pinned_out, &DeviceWork::on_device, &DeviceWork::copying,
              &DeviceWork::communicating, &DeviceWork::graph_launches);
    total.lengths.resize(std::max(total.lengths.size(), work.lengths.size()));
    for (size_t i = 0; i < work.lengths.size(); ++i)
      total.lengths[i] += Scaled(work.lengths[i], factor);
  }
}

void Add(const Slice& part, double factor, Slice& sum) {
  AddGpuWork(part, factor, sum);
  AddIdle(part, factor, sum);
  AddFields(part, factor, sum, &Slice::time, &Slice::watched, &Slice::traced, &Slice::warm_up,
            &Slice::steps, &Slice::lost, &Slice::process_cpu, &Slice::thread_cpu, &Slice::delayed,
            &Slice::loaded);
  sum.cores = std::max(sum.cores, part.cores);
  sum.sees_waits |= part.sees_waits;
  for (const Tally& tally : part.tallies)
    TallyOf(sum, tally.doing, tally.stack).time += Scaled(tally.time, factor);
}

void KeepLargestTallies(Slice& slice, size_t count) {
  if (slice.tallies.size() <= count) return;
  std::vector<Tally> all;
  all.swap(slice.tallies);
  std::sort(all.begin(), all.end(),
            [](const Tally& a, const Tally& b) { return a.time + a.idle > b.time + b.idle; });
  for (size_t i = 0; i < all.size(); ++i) {
    Tally& kept = TallyOf(slice, all[i].doing, i < count ? all[i].stack : 0);
    kept.time += all[i].time;
    kept.idle += all[i].idle;
  }
}

void CountLength(Time length, std::vector<uint64_t>& lengths) {
  const double doublings = std::log2(std::max(static_cast<double>(length) / kShortestLength, 1.0));
  const auto bucket = static_cast<size_t>(doublings * kBucketsPerDoubling);
  if (bucket >= lengths.size()) lengths.resize(bucket + 1);
  ++lengths[bucket];
}

std::optional<double> MedianLength(const std::vector<uint64_t>& lengths) {
  double left = std::accumulate(lengths.begin(), lengths.end(), 0.0) / 2;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto count = static_cast<double>(lengths[i]);
    if (count > 0 && count >= left) {
      const double place = static_cast<double>(i) + left / count;
      return kShortestLength * std::exp2(std::min(place / kBucketsPerDoubling, 64.0));
    }
    left -= count;
  }
  return std::nullopt;
}

}  // namespace vramtrace::timing
