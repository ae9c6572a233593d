#include "tracker/analysis/timing/timing.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/timing/timing_advice.h"
#include "tracker/common/format/slices.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {
namespace {

using format::Doing;
using format::Slice;
using format::Tally;

// From this busy share, idle time that no sample explains is the gaps between kernels.
constexpr double kBusyEnough = 0.8;
// A GPU that is this busy is the limit, unless one cause takes kNotableCause of the time.
constexpr double kMostlyBusy = 0.65;
constexpr double kNotableCause = 0.15;
// The loader's share from which it is the limit: beside work on the CPU, and beside a GPU whose
// work was not seen and may have hidden some of the waits.
constexpr double kInputBesideCpu = 0.35;
constexpr double kInputBesideUnseenGpu = 0.6;
constexpr double kCloseSecond = 0.85;      // A cause this near to the first may be the true limit.
constexpr uint64_t kLaunchesPerLost = 50;  // If more lack their times, the busy share is too low.

// How far a fold's own record may be from the edge of its slice.
constexpr uint64_t kRecordDelay = 2 * timing::kMillisecond;
constexpr uint64_t kLeastTime = 20 * timing::kMillisecond;   // With less, warm-up is counted too.
constexpr uint64_t kSoundTime = 100 * timing::kMillisecond;  // With less, samples are too few.
constexpr uint64_t kWarmUpSteps = 2;
// The cores are short from this load, or if the thread waits for one for this share of the time.
constexpr double kFullLoad = 0.9;
constexpr double kNotableDelay = 0.15;
constexpr double kUsableMemory = 0.9;  // The rest is left to fragmentation.
constexpr size_t kMostLines = 3;
constexpr double kLeastLineShare = 0.02;

double Ratio(uint64_t part, uint64_t whole) {
  return whole != 0 ? std::min(static_cast<double>(part) / static_cast<double>(whole), 1.0) : 0;
}

double Seconds(uint64_t time) { return static_cast<double>(time) / timing::kSecond; }

bool HasLaunches(const Slice& slice) {
  return std::any_of(slice.devices.begin(), slice.devices.end(),
                     [](const format::DeviceWork& work) { return work.launches != 0; });
}

bool IsMostlyLoading(const Slice& slice) {
  uint64_t time = 0;
  for (const Tally& tally : slice.tallies)
    time += tally.doing == Doing::kLoading || tally.doing == Doing::kAwaitingBatch ? tally.time : 0;
  return time > slice.time / 2;
}

// Before the first launches that load no kernel, the program is still setting up. Where launches
// are not seen, that lasts until the second step. A loader's time is not counted as warm-up then,
// since a whole pass over the data may come first.
void MarkWarmUp(std::vector<Slice>& slices) {
  auto end = std::find_if(slices.begin(), slices.end(), [](const Slice& slice) {
    return HasLaunches(slice) && !timing::IsWarmUp(slice);
  });
  const bool has_launches = end != slices.end();
  if (!has_launches) {
    uint64_t steps = 0;
    end = std::find_if(slices.begin(), slices.end(),
                       [&](const Slice& slice) { return (steps += slice.steps) >= kWarmUpSteps; });
  }
  if (end == slices.end()) return;
  for (auto slice = slices.begin(); slice != end; ++slice) {
    if (has_launches || !IsMostlyLoading(*slice)) slice->warm_up = slice->time;
  }
}

// Settles which samples were in a C++ data loader. Those whose stacks have no names stay open.
void FindNativeLoaders(std::vector<Slice>& slices, symbols::NamedStacks& stacks) {
  absl::flat_hash_map<uint32_t, bool> known;
  for (Slice& slice : slices) {
    for (Tally& tally : slice.tallies) {
      if (tally.doing != Doing::kMaybeLoading && tally.doing != Doing::kMaybeAwaitingBatch)
        continue;
      if (tally.stack != 0 && stacks.SiteOf(tally.stack).function.empty()) continue;
      const auto [is_loader, is_new] = known.try_emplace(tally.stack);
      for (size_t i = 0; is_new && i < stacks.FramesOf(tally.stack).size(); ++i) {
        const SourceFrame& frame = stacks.FramesOf(tally.stack)[i];
        is_loader->second |= absl::StrContains(frame.function, "torch::data::");
      }
      tally.doing = !is_loader->second                    ? Doing::kComputing
                    : tally.doing == Doing::kMaybeLoading ? Doing::kLoading
                                                          : Doing::kAwaitingBatch;
    }
  }
}

// Some slices' figures, with and without warm-up.
struct SliceSum {
  Slice all;
  Slice steady;
  uint64_t overhang = 0;  // How far those slices reach beyond the fold.
  bool stops_early = false;
  bool is_shared = false;  // With a fold that ran beside it.
  bool ran_out = false;    // An allocation on a card failed.

  void Add(const std::vector<Slice>& slices, uint64_t begin, uint64_t end) {
    auto slice = std::partition_point(slices.begin(), slices.end(),
                                      [&](const Slice& one) { return one.end <= begin; });
    for (; slice != slices.end() && slice->begin < end; ++slice) {
      const uint64_t length = slice->end - slice->begin;
      const uint64_t inside = std::min(slice->end, end) - std::max(slice->begin, begin);
      const bool is_whole = length - inside < std::min(inside, kRecordDelay);
      const double share = is_whole ? 1 : Ratio(inside, length);
      timing::Add(*slice, share, all);
      if (!timing::IsWarmUp(*slice)) timing::Add(*slice, share, steady);
      if (inside > kRecordDelay) overhang += length - inside;
    }
  }
};

// What one unit of that field is as a share of the time, where all of them make up `share`.
double UnitOf(const Slice& slice, uint64_t Tally::*field, double share) {
  double total = 0;
  for (const Tally& tally : slice.tallies) total += static_cast<double>(tally.*field);
  return total > 0 ? share / total : 0;
}

Shares Split(const Slice& slice, uint64_t Tally::*field, double share, Limit if_no_sample) {
  Shares shares = {1 - share};
  const double unit = UnitOf(slice, field, share);
  for (const Tally& tally : slice.tallies)
    shares[LimitOf(tally.doing)] += static_cast<double>(tally.*field) * unit;
  if (unit == 0) shares[if_no_sample] += share;
  return shares;
}

Shares ThreadShares(const Slice& slice) { return Split(slice, &Tally::time, 1, kCpuLimit); }

Shares GpuShares(const Slice& slice) {
  const double busy = Ratio(slice.busy, slice.watched);
  return Split(slice, &Tally::idle, 1 - busy, busy > kBusyEnough ? kLaunchLimit : kCpuLimit);
}

std::optional<BatchRoom> RoomIn(const std::vector<format::Usage>& usages) {
  std::optional<BatchRoom> least;
  for (const format::Usage& usage : usages) {
    if (usage.device < 0 || usage.peak == 0 || usage.capacity == 0) continue;
    const double factor =
        kUsableMemory * static_cast<double>(usage.capacity) / static_cast<double>(usage.peak);
    if (!least || factor < least->factor)
      least = {usage.device, usage.peak, usage.capacity, factor};
  }
  return least;
}

void MarkWeak(TimeResult& result, std::string remark) {
  result.confidence = Confidence::kWeak;
  result.remarks.push_back(std::move(remark));
}

void ChooseByGpu(const Slice& slice, TimeResult& result) {
  const Shares& shares = result.gpu.emplace(GpuShares(slice));
  std::array causes = {kInputLimit, kLaunchLimit, kSyncLimit, kAllocatorLimit, kCpuLimit};
  std::stable_sort(causes.begin(), causes.end(),
                   [&](Limit a, Limit b) { return shares[a] > shares[b]; });
  const bool is_fed = shares[kGpuLimit] >= kMostlyBusy && shares[causes[0]] < kNotableCause;
  result.limit = is_fed ? kGpuLimit : causes[0];
  if (!is_fed && shares[causes[1]] > kCloseSecond * shares[causes[0]])
    MarkWeak(result, absl::StrCat("Nearly as much time goes to `", kLimitNames[causes[1]], "`."));
  if (!is_fed && !slice.sees_waits && *result.limit != kInputLimit)
    MarkWeak(result, "Waits for the driver were not seen, and count as `launch` or `cpu`.");
  if (slice.watched < slice.time / 2)
    MarkWeak(result, "The GPU's work was seen for only " +
                         Percent(Ratio(slice.watched, slice.time)) + " of the time.");
  uint64_t launches = 0;
  for (const format::DeviceWork& work : slice.devices) {
    launches += work.launches;
    if (is_fed && work.communicating > work.busy / kBusyPerMajorPart &&
        result.confidence != Confidence::kWeak) {
      MarkWeak(result, "NCCL's kernels take " + Percent(Ratio(work.communicating, slice.watched)) +
                           " of the time, and they also run while they wait for another rank.");
    }
  }
  if (slice.lost > launches / kLaunchesPerLost)
    MarkWeak(result, "CUPTI had no times for some of the work, so the GPU was busier than this.");
}

void ChooseLimit(const Slice& slice, bool has_card, TimeResult& result) {
  const double input = result.thread[kInputLimit];
  const bool is_watched =
      slice.watched >= std::min(slice.time / 2, kSoundTime) && slice.watched != 0;
  const bool has_waited =
      result.thread[kSyncLimit] + result.thread[kAllocatorLimit] > kNotableCause;
  if (is_watched && slice.busy != 0) {
    ChooseByGpu(slice, result);
  } else if (!has_waited && (is_watched || !has_card)) {
    result.limit = input >= kInputBesideCpu ? kInputLimit : kCpuLimit;
  } else if (input >= kInputBesideUnseenGpu) {
    result.limit = kInputLimit;
    MarkWeak(result, "The GPU's work was not seen. It may have run during the waits for a batch.");
  }
}

// Finds what the limit's time mostly went to, and where.
Doing FindCostlyLines(const Slice& slice, symbols::NamedStacks& stacks, TimeResult& result) {
  const auto field = result.gpu ? &Tally::idle : &Tally::time;
  const double unit = UnitOf(slice, field, result.gpu ? 1 - (*result.gpu)[kGpuLimit] : 1);
  std::map<Doing, double> doings;
  std::map<std::tuple<std::string, uint32_t, std::string>, CostlyLine> lines;
  for (const Tally& tally : slice.tallies) {
    if (LimitOf(tally.doing) != result.limit || tally.*field == 0) continue;
    const double share = static_cast<double>(tally.*field) * unit;
    doings[tally.doing] += share;
    if (tally.stack == 0) continue;
    const SourceFrame& site = stacks.SiteOf(tally.stack);
    lines.try_emplace({site.file, site.line, site.function}, CostlyLine{site})
        .first->second.share += share;
  }
  for (auto& [key, line] : lines) result.lines.push_back(std::move(line));
  std::stable_sort(result.lines.begin(), result.lines.end(),
                   [](const CostlyLine& a, const CostlyLine& b) { return a.share > b.share; });
  while (result.lines.size() > kMostLines ||
         (result.lines.size() > 1 && result.lines.back().share < kLeastLineShare))
    result.lines.pop_back();
  const auto most = std::max_element(doings.begin(), doings.end(),
                                     [](auto& a, auto& b) { return a.second < b.second; });
  return most != doings.end() ? most->first : Doing::kComputing;
}

TimeResult FindLimit(SliceSum sum, const std::vector<format::Usage>& usages, uint32_t retries,
                     symbols::NamedStacks& stacks) {
  TimeResult result{.wall_seconds = Seconds(sum.all.time),
                    .warm_up_seconds = Seconds(sum.all.time - sum.steady.time),
                    .is_warm_up_left_out = sum.steady.time >= std::min(kLeastTime, sum.all.time),
                    .process_cpu_seconds = Seconds(sum.all.process_cpu),
                    .thread_cpu_seconds = Seconds(sum.all.thread_cpu),
                    .steps = sum.all.steps};
  Slice slice = result.is_warm_up_left_out ? std::move(sum.steady) : sum.all;
  result.thread = ThreadShares(slice);
  result.traced_share = Ratio(slice.traced, slice.time);
  for (const format::DeviceWork& work : sum.all.devices) {
    const format::DeviceWork& counted = timing::WorkOf(slice, work.device);
    const std::optional<double> median =
        timing::MedianLength(counted.launches != 0 ? counted.lengths : work.lengths);
    result.devices.push_back({work, Ratio(counted.busy, slice.watched),
                              median ? std::optional(*median / timing::kSecond) : std::nullopt});
  }
  result.cores = slice.cores;
  result.core_load = Ratio(slice.loaded, slice.time);
  result.core_delay = Ratio(slice.delayed, slice.time);
  result.are_cores_busy = result.core_load >= kFullLoad || result.core_delay >= kNotableDelay;
  result.batch = RoomIn(usages);
  if (result.batch && (sum.ran_out || retries != 0))
    result.batch->factor = std::min(result.batch->factor, 1.0);

  if (!result.is_warm_up_left_out) {
    MarkWeak(result,
             "This is all warm-up: imports, compiling, tuning or the first use of kernels.");
  } else if (slice.time < kSoundTime) {
    MarkWeak(result, "There is under 0.1 s to judge by.");
  }
  if (sum.overhang > std::max(sum.all.time, 2 * kSoundTime))
    MarkWeak(result, "The run was long, so these figures are shared with the folds around.");
  if (sum.stops_early)
    MarkWeak(result, "The recording stops early, so this is of the first part only.");
  if (sum.is_shared)
    MarkWeak(result, "Another fold ran at the same time, and only one thread is followed.");
  const bool has_card =
      !sum.all.devices.empty() || std::any_of(usages.begin(), usages.end(), [](auto& usage) {
        return usage.device >= 0 && usage.peak != 0;
      });
  ChooseLimit(slice, has_card, result);
  if (!result.limit) result.confidence = Confidence::kWeak;
  const Doing doing = FindCostlyLines(slice, stacks, result);
  if (doing == Doing::kMaybeLoading || doing == Doing::kMaybeAwaitingBatch)
    MarkWeak(result, "The program has no symbols, so this may be its data loader.");
  Advise(slice, doing, retries, result);
  return result;
}

// Folds are in the order of their beginnings.
std::vector<bool> FindOverlaps(const std::vector<format::Fold>& folds) {
  constexpr uint64_t kLeastOverlap = kRecordDelay / timing::kMicrosecond;
  std::vector<bool> overlaps(folds.size());
  for (size_t i = 1, last_to_end = 0; i < folds.size(); ++i) {
    if (folds[i].begin_time + kLeastOverlap <
        std::min(folds[i].end_time, folds[last_to_end].end_time))
      overlaps[i] = overlaps[last_to_end] = true;
    if (folds[i].end_time > folds[last_to_end].end_time) last_to_end = i;
  }
  return overlaps;
}

TimeStretch StretchOf(const Slice& slice, bool has_gpu) {
  TimeStretch stretch{slice.begin / timing::kMicrosecond, slice.end / timing::kMicrosecond};
  stretch.is_of_gpu = has_gpu && slice.watched > slice.time / 2;
  stretch.shares = stretch.is_of_gpu ? GpuShares(slice) : ThreadShares(slice);
  for (const format::DeviceWork& work : slice.devices)
    stretch.busy[work.device] = Ratio(work.busy, slice.watched);
  return stretch;
}

}  // namespace

Timing AnalyzeTiming(std::vector<Slice> slices, const format::Snapshot& names,
                     const std::vector<format::Fold>& folds, bool is_whole, bool has_card,
                     const std::vector<uint64_t>& failure_times) {
  symbols::NamedStacks stacks(names);
  FindNativeLoaders(slices, stacks);
  MarkWarmUp(slices);
  Timing timing;
  SliceSum overall;
  std::vector<format::Usage> usages;
  uint64_t covered = 0;  // Folds on different threads may overlap.
  uint32_t retries = 0;
  const std::vector<bool> overlaps = FindOverlaps(folds);
  overall.ran_out = !failure_times.empty();
  for (const format::Fold& fold : folds) {
    const uint64_t begin = fold.begin_time * timing::kMicrosecond;
    const uint64_t end = fold.end_time * timing::kMicrosecond;
    if (!fold.has_ended() || begin >= end) continue;
    SliceSum sum;
    sum.Add(slices, begin, end);
    sum.stops_early = !is_whole && end > slices.back().end + kSoundTime;
    sum.is_shared = overlaps[&fold - folds.data()];
    sum.ran_out = std::ranges::any_of(failure_times, [&](uint64_t time) {
      return time >= fold.begin_time && time <= fold.end_time;
    });
    overall.stops_early |= sum.stops_early;
    overall.is_shared |= sum.is_shared;
    if (end > covered) overall.Add(slices, std::max(begin, covered), end);
    covered = std::max(covered, end);
    usages.insert(usages.end(), fold.usage.begin(), fold.usage.end());
    const uint32_t own_retries = fold.retries - std::min(retries, fold.retries);
    retries = std::max(retries, fold.retries);
    if (sum.all.time != 0)
      timing.folds[fold.id] = FindLimit(std::move(sum), fold.usage, own_retries, stacks);
  }
  if (overall.all.time == 0) overall.Add(slices, 0, UINT64_MAX);
  if (usages.empty() && has_card) usages.push_back({.peak = 1});
  overall.overhang = 0;
  timing.overall = FindLimit(std::move(overall), usages, retries, stacks);
  const bool has_gpu = std::any_of(slices.begin(), slices.end(), HasLaunches);
  for (const Slice& slice : slices) timing.timeline.push_back(StretchOf(slice, has_gpu));
  return timing;
}

}  // namespace vramtrace::analysis
