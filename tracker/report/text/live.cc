#include "tracker/report/text/live.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/common/forecast/forecast.h"
#include "tracker/report/text/ending.h"

namespace vramtrace::report {
namespace {

using analysis::LiveProcess;
using analysis::LiveRun;
using format::Usage;
using run::ProcessState;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::array kStateWords = {"exited", "killed", "running", "on another host", "untracked"};
constexpr uint64_t kSilenceToTell = 10'000'000;  // Microseconds. Shorter pauses are usual.
constexpr size_t kMostLiveRows = 10;

// How much of each part a frame has.
struct Room {
  size_t columns = 0;
  size_t rows = 0;  // Of each list.
  bool has_gaps = true;
};

size_t CountOoms(const LiveProcess& process) {
  return std::count_if(process.ooms.begin(), process.ooms.end(),
                       [](const format::Oom& oom) { return !oom.is_retry; });
}

std::vector<const format::Fold*> EndedFolds(const LiveProcess& process) {
  std::vector<const format::Fold*> ended;
  for (const format::Fold& fold : process.folds) {
    if (fold.has_ended() && fold.kind() != format::FoldKind::kWholeRun) ended.push_back(&fold);
  }
  return ended;
}

// The card that it has used most, or else the host.
Usage MainUsage(const LiveProcess& process) {
  const auto main = std::max_element(
      process.usage.begin(), process.usage.end(), [](const Usage& a, const Usage& b) {
        return std::pair(a.device >= 0, a.peak) < std::pair(b.device >= 0, b.peak);
      });
  return main != process.usage.end() ? *main : Usage{.device = format::kCpu};
}

Usage UsageOn(const format::Fold& fold, format::Device device) {
  for (const Usage& usage : fold.usage) {
    if (usage.device == device) return usage;
  }
  return {};
}

// Once memory has run out, the fold in which it would is no news.
std::optional<forecast::Forecast> Trend(const LiveProcess& process, format::Device device) {
  std::optional<forecast::Forecast> trend = forecast::Predict(process.folds, device);
  if (trend && process.state != ProcessState::kRunning && CountOoms(process) != 0)
    trend->oom_fold.reset();
  return trend;
}

std::string Name(const LiveProcess& process) {
  return process.is_rank ? absl::StrCat("rank ", process.process.rank)
                         : absl::StrCat("process ", process.process.pid);
}

std::string RunStateText(const LiveRun& run) {
  if (run.stage == LiveRun::kNoFolder) return "waiting for the folder to appear";
  if (run.processes.empty()) {
    return run.stage == LiveRun::kOver     ? "over, with nothing recorded"
           : run.stage == LiveRun::kSilent ? "silent, with nothing recorded"
                                           : "waiting for a process to allocate";
  }
  std::array<size_t, kStateWords.size()> counts = {};
  uint32_t world_size = 0;
  size_t ranks = 0;
  for (const LiveProcess& process : run.processes) {
    ++counts[static_cast<size_t>(process.state)];
    if (!process.is_rank) continue;
    ++ranks;
    world_size = std::max(world_size, process.process.world_size);
  }
  std::vector<std::string> parts;
  if (run.stage == LiveRun::kOver) parts.emplace_back("over");
  if (run.stage == LiveRun::kSilent) parts.emplace_back("silent, and perhaps killed");
  if (ranks < world_size) parts.push_back(absl::StrCat(ranks, " of ", world_size, " ranks"));
  for (size_t state = 0; state < counts.size(); ++state) {
    if (counts[state] != 0) parts.push_back(absl::StrCat(counts[state], " ", kStateWords[state]));
  }
  return absl::StrJoin(parts, ", ");
}

void Processes(Page& page, const LiveRun& run, const Room& room) {
  const bool is_wide = room.columns >= 80;
  Rows rows = {{"", "state", "folds", "device", "live", "a fold", "full in"}};
  for (size_t i = 0; i < std::min(run.processes.size(), room.rows); ++i) {
    const LiveProcess& process = run.processes[i];
    const Usage usage = MainUsage(process);
    const std::optional<forecast::Forecast> trend = Trend(process, usage.device);
    rows.push_back({Name(process),
                    !process.error.empty()    ? "unreadable"
                    : CountOoms(process) != 0 ? "OOM"
                    : process.state == ProcessState::kUnknown
                        ? "remote"
                        : kStateWords[static_cast<size_t>(process.state)],
                    absl::StrCat(EndedFolds(process).size()), format::DeviceName(usage.device),
                    FormatSize(usage.live), trend ? "+" + FormatSize(trend->growth) : "-",
                    trend && trend->oom_fold ? absl::StrCat("fold ", *trend->oom_fold) : "-"});
  }
  for (std::vector<std::string>& row : rows) {
    if (!is_wide) row = {row[0], row[1], row[4], row[5]};
  }
  page.Table(rows);
  if (run.processes.size() <= room.rows) return;
  std::set<uint64_t> sizes;
  for (size_t i = room.rows; i < run.processes.size(); ++i)
    sizes.insert(MainUsage(run.processes[i]).live);
  const std::string least = FormatSize(*sizes.begin());
  const std::string most = FormatSize(*sizes.rbegin());
  page.Line(absl::StrCat("  and ", run.processes.size() - room.rows, " more, with ",
                         least == most ? "" : least + " to ", most),
            Style::kFaint);
}

void Title(Page& page, const LiveProcess& process) {
  std::vector<format::Fold> open;
  std::copy_if(process.folds.begin(), process.folds.end(), std::back_inserter(open),
               [](const format::Fold& fold) { return !fold.has_ended(); });
  const std::string place = PlaceText(open, EndedFolds(process).size());
  const bool is_alive =
      process.state == ProcessState::kRunning || process.state == ProcessState::kUnknown;
  page.Line(absl::StrCat(Name(process), ": ", kStateWords[static_cast<size_t>(process.state)],
                         place.empty() ? "" : " ", place, ", ", DurationText(process.time), " in",
                         is_alive && process.silence > kSilenceToTell
                             ? ", quiet for " + DurationText(process.silence)
                             : "",
                         " (", std::string(rules::BaseName(process.process.program)), " on ",
                         process.process.host, ")"),
            Style::kHeading);
  if (process.state == ProcessState::kKilled) page.Mark("killed", Style::kBad);
}

void Devices(Page& page, const LiveProcess& process, const analysis::LiveAtEnd& detail,
             const Room& room) {
  for (size_t i = 0; i < std::min(process.usage.size(), room.rows); ++i) {
    const Usage& usage = process.usage[i];
    std::string line = absl::StrCat("  ", Left(format::DeviceName(usage.device), 7),
                                    Right(FormatSize(usage.live), 11));
    std::string bar;
    if (usage.capacity != 0) {
      const size_t cells = std::clamp<size_t>(room.columns / 4, 4, 24);
      const double share = static_cast<double>(std::min(usage.live, usage.capacity)) /
                           static_cast<double>(usage.capacity);
      const auto full = static_cast<size_t>(std::lround(share * static_cast<double>(cells)));
      bar.assign(full, '#');
      absl::StrAppend(&line, " [", bar, std::string(cells - full, '.'), "] of ",
                      FormatSize(usage.capacity));
    }
    for (const analysis::LiveDevice& device : detail.devices) {
      if (device.device == usage.device && device.reserved != 0)
        absl::StrAppend(&line, ", ", FormatSize(device.reserved), " reserved");
    }
    page.Line(line);
    page.Mark(bar, usage.live > usage.capacity / 10 * 9 ? Style::kBad : Style::kGood);
  }
}

void Warnings(Page& page, const LiveProcess& process, const Room& room) {
  const auto warn = [&](const std::string& label, const std::string& text, Style style) {
    page.Wrapped("  " + label + " ", text, Style::kPlain, room.columns);
    page.Mark(label, style);
  };
  if (!process.error.empty()) warn("error:", process.error, Style::kBad);
  const auto last = std::find_if(process.ooms.rbegin(), process.ooms.rend(),
                                 [](const format::Oom& oom) { return !oom.is_retry; });
  if (last != process.ooms.rend()) {
    const size_t count = CountOoms(process);
    warn("out of memory:",
         absl::StrCat(count > 1 ? absl::StrCat(count, " times, last ") : "", "on ",
                      format::DeviceName(last->device),
                      last->requested != 0 ? ", asking for " + FormatSize(last->requested) : "",
                      ", ", DurationText(last->time), " in"),
         Style::kBad);
  }
  for (const Usage& usage : process.usage) {
    if (const auto trend = Trend(process, usage.device))
      warn("forecast:", forecast::Sentence(*trend, usage.device), Style::kWarning);
    if (const auto overlap = forecast::FindOverlap(process.folds, usage.device))
      warn("overlap:", forecast::Sentence(*overlap, usage.device), Style::kWarning);
  }
  if (!process.failure.empty()) warn("tracking stopped:", process.failure, Style::kBad);
}

void Owners(Page& page, const LiveProcess& process, const analysis::LiveAtEnd& detail,
            const Room& room) {
  if (detail.owners.empty()) return;
  if (room.has_gaps) page.Line();
  const bool is_of_fold = process.state == ProcessState::kExited;
  page.Line(is_of_fold ? "  by owner or site, as the last fold ended" : "  by owner or site",
            Style::kFaint);
  for (size_t i = 0; i < std::min(detail.owners.size(), room.rows); ++i) {
    const analysis::LiveGroup& group = detail.owners[i];
    page.Line(absl::StrCat("  ", Left(format::DeviceName(group.device), 7),
                           Right(FormatSize(group.bytes), 11), "   ", OwnerText(group)));
  }
}

void Folds(Page& page, const LiveProcess& process, const Room& room) {
  const std::vector<const format::Fold*> ended = EndedFolds(process);
  if (ended.empty()) return;
  if (room.has_gaps) page.Line();
  const format::Device device = MainUsage(process).device;
  Rows rows = {{"on " + format::DeviceName(device), "left", "change", "peak", "took"}};
  for (size_t i = ended.size() - std::min(ended.size(), room.rows); i < ended.size(); ++i) {
    const Usage usage = UsageOn(*ended[i], device);
    rows.push_back(
        {Shortened(ended[i]->name, std::max<size_t>(room.columns / 4, 8)), FormatSize(usage.live),
         i == 0 ? "-"
                : Signed(static_cast<int64_t>(usage.live - UsageOn(*ended[i - 1], device).live)),
         FormatSize(usage.peak), DurationText(ended[i]->end_time - ended[i]->begin_time)});
  }
  for (std::vector<std::string>& row : rows) row.resize(room.columns < 64 ? 3 : row.size());
  page.Table(rows);
}

Page Frame(const LiveRun& run, const Room& room, bool has_colour) {
  Page page(false, has_colour);
  const std::string summary = RunStateText(run);
  const size_t left = room.columns - std::min(room.columns, Columns(summary) + 2);
  const std::string folder =
      Columns(run.folder) <= left ? run.folder : std::string(rules::BaseName(run.folder));
  page.Line(Shortened(folder, std::max<size_t>(left, 8)) + ": " + summary, Style::kHeading);
  if (!run.detail) return page;
  if (room.has_gaps) page.Line();
  if (run.processes.size() > 1) {
    Processes(page, run, room);
    if (room.has_gaps) page.Line();
  }
  const LiveProcess& process = run.processes.front();
  Title(page, process);
  Devices(page, process, *run.detail, room);
  Warnings(page, process, room);
  Owners(page, process, *run.detail, room);
  Folds(page, process, room);
  return page;
}

}  // namespace

std::string ToText(const LiveRun& run, size_t columns, size_t lines, bool has_colour) {
  for (Room room{columns, kMostLiveRows};;) {
    Page page = Frame(run, room, has_colour);
    if (page.size() <= lines || room.rows == 1) return page.Take(columns, lines);
    if (room.has_gaps && room.rows <= 3) {
      room.has_gaps = false;
    } else {
      --room.rows;
    }
  }
}

}  // namespace vramtrace::report
