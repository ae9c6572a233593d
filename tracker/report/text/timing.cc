#include "tracker/report/text/timing.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tracker/analysis/timing/timing_advice.h"
#include "tracker/common/base/size.h"

namespace vramtrace::report {
namespace {

using analysis::kLimitNames;
using analysis::Percent;
using analysis::TimeResult;
using Row = std::vector<std::string>;
using Named = std::vector<std::pair<std::string, const TimeResult*>>;

constexpr size_t kMostTimingRows = 5;
constexpr double kLeastShare = 0.005;    // Less would be printed as 0%.
constexpr double kNotableWarmUp = 0.02;  // Of the wall time. Less does not move the shares.
constexpr double kLargestFactorToName = 100;

constexpr std::array<const char*, kLimitNames.size()> kMeanings = {
    "busy",
    "waiting for the data loader",
    "launching small kernels",
    "waiting for the GPU, and catching up after",
    "in the driver's allocation calls, and catching up after",
    "other work on the CPU"};
constexpr std::array<const char*, kLimitNames.size()> kThreadMeanings = {
    "",
    kMeanings[1],
    "",
    "waiting for the GPU",
    "in the driver's allocation calls",
    "all other work"};

std::string Duration(double seconds) {
  if (seconds < 1e-3) return absl::StrFormat("%.1f µs", seconds * 1e6);
  if (seconds < 1) return absl::StrFormat("%.*f ms", seconds < 0.1 ? 1 : 0, seconds * 1e3);
  if (seconds < 600) return absl::StrFormat("%.1f s", seconds);
  return seconds < 7200 ? absl::StrFormat("%.0f min", seconds / 60)
                        : absl::StrFormat("%.1f h", seconds / 3600);
}

std::string Bytes(uint64_t bytes) { return bytes != 0 ? FormatSize(bytes) : "-"; }

void PrintShares(Page& page, const TimeResult& time) {
  const analysis::Shares& shares = time.gpu ? *time.gpu : time.thread;
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i] < kLeastShare && (i != analysis::kGpuLimit || !time.gpu)) continue;
    page.Line(absl::StrCat("  ", Left(kLimitNames[i], 10), Right(Percent(shares[i]), 4), "   ",
                           MeaningOf(static_cast<analysis::Limit>(i), time)));
  }
  page.Line();
}

void PrintAnswer(Page& page, const TimeResult& time, const std::string& whose) {
  page.Wrapped("", whose + TimingHeadline(time), Style::kHeading);
  page.Line();
  PrintShares(page, time);
  const size_t size_before = page.size();
  size_t width = 0;
  for (const analysis::CostlyLine& line : time.lines)
    width = std::max(width, Columns(PlaceOrFunctionOf(line.frame)));
  for (const analysis::CostlyLine& line : time.lines) {
    page.Line(Shortened(absl::StrCat(&line == &time.lines.front() ? "   most at  " : "            ",
                                     Left(PlaceOrFunctionOf(line.frame), width),
                                     Right(Percent(line.share), 6), "   ", line.frame.source),
                        kWidth));
  }
  if (!time.advice.empty()) page.Wrapped("   advice   ", time.advice);
  if (time.batch) page.Wrapped("   room     ", BatchSentence(*time.batch));
  for (const std::string& remark : time.remarks) page.Wrapped("   note     ", remark);
  if (time.is_warm_up_left_out && time.warm_up_seconds > time.wall_seconds * kNotableWarmUp) {
    page.Wrapped("   note     ",
                 absl::StrCat("The shares leave out ", Duration(time.warm_up_seconds),
                              " of warm-up, of ", Duration(time.wall_seconds), " in all."));
  }
  if (page.size() != size_before) page.Line();
}

void AddRows(const std::string& name, const TimeResult& time, bool has_gpu, bool has_many,
             std::vector<Row>& rows) {
  Row start = {Shortened(name, 20), LimitLabel(time), Duration(time.wall_seconds),
               Duration(time.process_cpu_seconds)};
  if (!has_gpu) start.push_back(Percent(time.thread[analysis::kInputLimit]));
  if (time.devices.empty()) rows.push_back(start);
  for (const analysis::DeviceTime& device : time.devices) {
    const format::DeviceWork& work = device.work;
    Row& row = rows.emplace_back(&device == &time.devices.front() ? start : Row(start.size()));
    if (has_many) row.push_back(format::DeviceName(work.device));
    row.insert(row.end(), {Percent(device.busy_share), absl::StrCat(work.launches),
                           device.median_seconds ? Duration(*device.median_seconds) : "-",
                           Bytes(work.pageable_in + work.pageable_out),
                           Bytes(work.pinned_in + work.pinned_out)});
  }
}

// A long table keeps its first row and its last few.
void PrintTable(Page& page, const char* title, const Named& times) {
  bool has_gpu = false;
  bool has_many = false;
  for (const auto& [name, time] : times) {
    has_gpu |= !time->devices.empty();
    for (const analysis::DeviceTime& device : time->devices) has_many |= device.work.device != 0;
  }
  std::vector<Row> rows = {{title, "limit", "wall", "CPU"}};
  if (has_many) rows[0].emplace_back("device");
  const Row rest = has_gpu ? Row{"busy", "launches", "median", "pageable", "pinned"} : Row{"input"};
  rows[0].insert(rows[0].end(), rest.begin(), rest.end());
  const size_t hidden =
      page.in_full() || times.size() <= kMostTimingRows ? 0 : times.size() - kMostTimingRows + 1;
  for (size_t i = 0; i < times.size(); ++i) {
    if (i == 0 || i > hidden) AddRows(times[i].first, *times[i].second, has_gpu, has_many, rows);
    if (i == 0 && hidden != 0) rows.push_back({absl::StrCat(hidden, " more")});
  }
  page.Table(rows);
  page.Line();
}

}  // namespace

const char* MeaningOf(analysis::Limit limit, const TimeResult& time) {
  return (time.gpu ? kMeanings : kThreadMeanings)[limit];
}

std::string LimitLabel(const TimeResult& time) {
  if (!time.limit) return "unknown";
  return absl::StrCat(kLimitNames[*time.limit],
                      time.confidence == analysis::Confidence::kWeak ? "?" : "");
}

std::string TimingHeadline(const TimeResult& time) {
  const std::string busy =
      time.gpu ? "The GPU is busy " + Percent((*time.gpu)[analysis::kGpuLimit]) + " of the time. "
               : "";
  if (!time.limit) return "What limits the speed is not known: " + time.reason + ".";
  return absl::StrCat(busy, "The limit is ",
                      time.confidence == analysis::Confidence::kWeak ? "perhaps " : "",
                      kLimitNames[*time.limit], ": ", time.reason, ".");
}

std::string BatchSentence(const analysis::BatchRoom& batch) {
  const double factor = std::min(batch.factor, kLargestFactorToName);
  const std::string times = factor < 3 ? absl::StrFormat("%.1f", std::floor(factor * 10) / 10)
                                       : absl::StrCat(std::floor(factor));
  return absl::StrCat(batch.fits() ? "A batch " + times + " times as large would fit"
                                   : "A larger batch may not fit",
                      ": the peak is ", FormatSize(batch.peak), " of the ",
                      FormatSize(batch.capacity), " to be had on ",
                      format::DeviceName(batch.device), ".");
}

void PrintTiming(Page& page, const analysis::ProcessResult& process) {
  if (!process.timing) return;
  PrintAnswer(page, process.timing->overall, "");
  Named times;
  for (const format::Fold& fold : process.folds) {
    const auto found = process.timing->folds.find(fold.id);
    if (found != process.timing->folds.end()) times.emplace_back(fold.name, &found->second);
  }
  if (times.empty()) times.emplace_back("so far", &process.timing->overall);
  PrintTable(page, "fold", times);
}

void PrintTimingOfRanks(Page& page, const analysis::Result& result) {
  std::vector<const analysis::ProcessResult*> ranks;
  for (const analysis::ProcessResult& process : result.processes) {
    if (process.is_rank && process.timing) ranks.push_back(&process);
  }
  if (ranks.empty()) return;
  // The others wait for that one, inside NCCL's kernels.
  const auto fed_share = [](const analysis::ProcessResult* process) {
    const TimeResult& time = process->timing->overall;
    return time.gpu ? (*time.gpu)[analysis::kGpuLimit] : 1 - time.thread[analysis::kInputLimit];
  };
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](auto* a, auto* b) { return fed_share(a) < fed_share(b); });
  Named times;
  for (const analysis::ProcessResult* rank : ranks)
    times.emplace_back(absl::StrCat(rank->process.rank), &rank->timing->overall);
  PrintAnswer(page, *times.front().second,
              absl::StrCat("Rank ", times.front().first, " is the worst fed. "));
  PrintTable(page, "rank", times);
}

}  // namespace vramtrace::report
