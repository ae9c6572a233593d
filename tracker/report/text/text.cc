#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/report/report.h"
#include "tracker/report/text/boundary.h"
#include "tracker/report/text/ending.h"
#include "tracker/report/text/finding.h"
#include "tracker/report/text/headlines.h"
#include "tracker/report/text/imported.h"
#include "tracker/report/text/ledger.h"
#include "tracker/report/text/notes.h"
#include "tracker/report/text/oom.h"
#include "tracker/report/text/ranks.h"
#include "tracker/report/text/timing.h"

namespace vramtrace::report {
namespace {

using analysis::Finding;
using analysis::ProcessResult;
using analysis::Verdict;

constexpr size_t kMostFindings = 3;
constexpr size_t kMostModelRows = 6;
constexpr size_t kMostProcesses = 3;

std::string Signed(int64_t bytes) { return (bytes > 0 ? "+" : "") + FormatSize(bytes); }

std::string FoldsText(const std::vector<int>& folds) {
  if (folds.size() == 1) return absl::StrCat("fold ", folds.front());
  if (folds.back() - folds.front() + 1 == std::ssize(folds))
    return absl::StrCat("folds ", folds.front(), "-", folds.back());
  return folds.size() <= 4 ? "folds " + absl::StrJoin(folds, ", ")
                           : absl::StrCat(folds.size(), " folds");
}

std::string Headline(const ProcessResult& process, const analysis::DeviceResult& device,
                     uint64_t left) {
  const std::string name = format::DeviceName(device.device);
  const int64_t growth = device.growth.value_or(0);
  if (process.is_diff) {
    return left == 0 ? name + " holds nothing new."
                     : absl::StrCat(name, " holds ", FormatSize(left), " that it did not before.");
  }
  if (process.folds.size() > 1 && growth > 0) {
    return absl::StrCat(name, " grows by ", FormatSize(growth),
                        device.is_steady ? " each fold." : " a fold on average.");
  }
  if (process.folds.size() > 1) {
    return absl::StrCat(name, " does not grow",
                        left == 0 ? ": each fold gives its memory back."
                                  : ", but " + FormatSize(left) + " outlives the last fold.");
  }
  if (device.growth_per_step)
    return absl::StrCat(name, " grows by ", FormatSize(*device.growth_per_step), " each step.");
  const std::string amount = left == 0 ? "nothing" : FormatSize(left);
  if (process.folds.empty()) return absl::StrCat(name, " holds ", amount, " in this snapshot.");
  if (process.folds.front().is_whole_run)
    return absl::StrCat(name, " holds ", amount,
                        " at the end of the run, in which no fold was marked.");
  return absl::StrCat(name, " keeps ", amount, " after the only fold.");
}

void Device(Page& page, const ProcessResult& process, const analysis::DeviceResult& device,
            const std::vector<const Finding*>& findings) {
  struct Row {
    uint64_t bytes = 0;
    int64_t growth = 0;
    const Finding* largest = nullptr;
    int64_t step_growth = 0;
    const Finding* fastest = nullptr;
  };
  std::array<Row, analysis::kVerdictNames.size()> rows;
  for (const Finding* finding : findings) {
    Row& row = rows[static_cast<size_t>(finding->verdict)];
    row = {row.bytes + finding->bytes, row.growth + finding->bytes_per_fold.value_or(0),
           row.largest != nullptr ? row.largest : finding,
           row.step_growth + finding->bytes_per_step.value_or(0), row.fastest};
    if (row.fastest == nullptr || finding->bytes_per_fold > row.fastest->bytes_per_fold)
      row.fastest = finding;
  }
  page.Line(DeviceHeadline(process, device), Style::kHeading);
  page.Line();
  const size_t size_before = page.size();
  const auto print = [&](const std::string& label, const std::string& size,
                         const std::string& remark) {
    page.Line(absl::StrCat("  ", Left(label, 12), Right(size, 10), "   ", remark));
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    if (row.largest == nullptr) continue;
    std::vector<std::string> parts;
    for (const Finding* finding : findings) {
      if (finding->verdict == Verdict::kLibrary && finding->verdict == row.largest->verdict &&
          parts.size() < 3)
        parts.push_back(finding->what);
    }
    if (process.folds.size() > 1 && row.largest->bytes_per_fold)
      parts.push_back(row.growth != 0 ? Signed(row.growth) + PerFold(*row.fastest) : "once");
    if (row.step_growth > 0) parts.push_back(Signed(row.step_growth) + " a step");
    print(std::string(analysis::kVerdictNames[i]), FormatSize(row.bytes),
          absl::StrJoin(parts, ", "));
  }
  const bool has_cache = device.device >= 0 && device.reserved > 0;
  if (has_cache) {
    print("reclaimable", device.by_empty_cache ? FormatSize(*device.by_empty_cache) : "not known",
          "by torch.cuda.empty_cache()");
  }
  if (device.by_gc_and_empty_cache > device.by_empty_cache) {
    print(has_cache ? "" : "reclaimable", FormatSize(*device.by_gc_and_empty_cache),
          has_cache ? "by gc.collect() and then empty_cache()" : "by gc.collect()");
  }
  PrintOutlook(page, device);
  if (page.size() != size_before) page.Line();
}

void Findings(Page& page, const ProcessResult& process, std::vector<const Finding*> findings) {
  // Beside the one model of a run, which is larger, what grows is the news.
  const bool has_device = !findings.empty() && findings.front()->device != findings.back()->device;
  std::stable_partition(findings.begin(), findings.end(),
                        [](const Finding* finding) { return finding->bytes_per_step.has_value(); });
  uint64_t total = 0;
  for (const Finding* finding : findings) total += finding->bytes;
  size_t shown = 0;
  uint64_t hidden_bytes = 0;
  for (const Finding* finding : findings) {
    if (!page.in_full() &&
        (shown == kMostFindings || (finding->bytes < total / 200 && !finding->bytes_per_step))) {
      hidden_bytes += finding->bytes;
      continue;
    }
    const bool has_folds = !finding->folds.empty() && process.folds.size() > 1;
    page.Line(
        absl::StrCat(
            ++shown, ". ", FormatSize(finding->bytes), " ",
            finding->confidence == analysis::Confidence::kWeak &&
                    finding->verdict != Verdict::kUnknown
                ? "perhaps "
                : "",
            std::string(NameOf(finding->verdict)),
            has_device ? " on " + format::DeviceName(finding->device) : "", ": ", finding->what,
            has_folds ? ", " + FoldsText(finding->folds) : "",
            finding->bytes_per_step ? ", " + Signed(*finding->bytes_per_step) + " a step" : ""),
        Style::kHeading);
    page.Mark(std::string(NameOf(finding->verdict)), StyleOf(finding->verdict));
    PrintFindingBody(page, *finding);
    page.Line();
  }
  if (shown == findings.size()) return;
  page.Line(absl::StrCat(findings.size() - shown, " smaller, with ", FormatSize(hidden_bytes),
                         " in all. `vramtrace report --all` lists them."));
  page.Line();
}

void Models(Page& page, const ProcessResult& process) {
  if (process.models.empty()) return;
  size_t width = 5;
  analysis::BytesByRole totals = {};
  for (const analysis::ModelResult& model : process.models) {
    width = std::max(width, Columns(model.model));
    for (size_t role = 0; role < totals.size(); ++role) totals[role] += model.bytes[role];
  }
  const auto row = [&](const std::string& model, const std::string& device, const std::string& fold,
                       const auto& cell) {
    std::string line =
        absl::StrCat("  ", Left(model, width), "  ", Left(device, 7), Right(fold, 5));
    for (size_t i = 1; i <= totals.size(); ++i) {
      const size_t role = i % totals.size();  // "other" comes last.
      if (totals[role] != 0)
        line += Right(cell(role), std::max<size_t>(12, Columns(analysis::kRoleNames[role]) + 2));
    }
    page.Line(line);
  };
  row("model", "device", "fold", [](size_t role) { return analysis::kRoleNames[role]; });
  const size_t count =
      page.in_full() ? process.models.size() : std::min(process.models.size(), kMostModelRows);
  for (size_t i = 0; i < count; ++i) {
    const analysis::ModelResult& model = process.models[i];
    row(model.model, format::DeviceName(model.device),
        model.fold >= 0 ? absl::StrCat(model.fold) : "-",
        [&](size_t role) { return model.bytes[role] != 0 ? FormatSize(model.bytes[role]) : "-"; });
  }
  if (count < process.models.size())
    page.Line(absl::StrCat("  and ", process.models.size() - count, " more rows"));
  page.Line();
}

void Folds(Page& page, const ProcessResult& process) {
  // Beside a card, a few CPU tensors are not the news.
  uint64_t on_cards = 0;
  bool has_card = false;
  for (const analysis::DeviceResult& device : process.devices)
    has_card |= device.device >= 0 && !(device.ledger && device.ledger->stray_context);
  for (const Finding& finding : process.findings)
    on_cards += finding.device >= 0 ? finding.bytes : 0;
  std::vector<const Finding*> findings;
  for (const analysis::DeviceResult& device : process.devices) {
    if (PrintIfStray(page, device)) continue;
    std::vector<const Finding*> own;
    uint64_t bytes = 0;
    for (const Finding& finding : process.findings) {
      if (finding.device != device.device) continue;
      own.push_back(&finding);
      bytes += finding.verdict == Verdict::kLibrary ? 0 : finding.bytes;
    }
    const bool is_minor =
        has_card && device.device < 0 && bytes < std::max<uint64_t>(1 << 20, on_cards / 100);
    if (is_minor && (!page.in_full() || own.empty())) continue;
    Device(page, process, device, own);
    std::copy_if(own.begin(), own.end(), std::back_inserter(findings), [&](const Finding* finding) {
      return page.in_full() || finding->verdict != Verdict::kLibrary || finding->rule != "library";
    });
  }
  if (process.devices.empty() && !process.ending) {
    page.Line(process.folds.empty() ? "No fold ended, so there is no snapshot to report on."
                                    : "No tensor or CUDA memory was allocated.");
    page.Line();
  }
  Findings(page, process, findings);
  Models(page, process);
  PrintBoundaries(page, process);
  if (process.ending) PrintEnding(page, process, "The process", process.folds.empty() ? 6 : 3);
  // Where a snapshot or the log cannot be read, its own note says what the result is from.
  using analysis::HasNote;
  namespace note = analysis::note;
  if (process.is_complete || process.ending || HasNote<note::LogLost>(process.notes) ||
      HasNote<note::SnapshotUnusable>(process.notes, &note::SnapshotUnusable::is_cut))
    return;
  page.Wrapped(
      "note: ",
      HasNote<note::LogCut>(process.notes)
          ? "The process's log is cut short. This is as its last snapshot was taken."
          : "The process was killed or still runs. This is as its last finished fold ended.");
}

void Process(Page& page, const ProcessResult& process) {
  if (process.imported) return PrintImported(page, process);
  // What a program died of is the answer. One that went on to other folds has other news first.
  const analysis::OomResult* oom = process.ooms.empty() ? nullptr : &process.ooms.back();
  const bool has_gone_on = oom != nullptr && oom->was_survived && !process.folds.empty() &&
                           process.folds.back().begin_time > oom->record.time;
  if (oom != nullptr && !has_gone_on) PrintOoms(page, process, false);
  if (oom == nullptr || oom->was_survived || page.in_full()) {
    Folds(page, process);
  } else if (process.folds.size() > 1) {
    page.Line("`vramtrace report --all` shows the folds too.", Style::kFaint);
  }
  if (has_gone_on) PrintOoms(page, process, !page.in_full());
  PrintTiming(page, process);
  if (process.retries != 0) {
    page.Wrapped("note: ", absl::StrCat("Memory was tight: ", process.retries,
                                        process.retries == 1 ? " allocation" : " allocations",
                                        " failed at first, and the allocator had to make room."));
  }
  for (const std::string& note : NoteTexts(process.notes)) page.Wrapped("note: ", note);
}

// Those that a job's summary does not cover. Past the first few, each gets a line.
void Processes(Page& page, const analysis::Result& result, bool is_job) {
  size_t count = 0;
  const size_t most_whole = is_job ? 0 : kMostProcesses;
  for (const ProcessResult& process : result.processes) {
    if (is_job && process.is_rank && !page.in_full()) continue;
    const format::Process& who = process.process;
    const std::string title =
        absl::StrCat("process ", who.pid, who.rank >= 0 ? absl::StrCat(", rank ", who.rank) : "",
                     ", ", std::string(rules::BaseName(who.program)), " on ", who.host);
    if (++count <= most_whole || page.in_full()) {
      if (result.processes.size() > 1 || is_job || !result.unreadable.empty())
        page.Line("== " + title);
      Process(page, process);
    } else if (count <= most_whole + kMostProcesses) {
      uint64_t bytes = 0;
      for (const Finding& finding : process.findings) bytes += finding.bytes;
      if (process.ending) bytes = 0;
      for (const auto& device : process.ending.value_or(analysis::LiveAtEnd()).devices)
        bytes += device.bytes;
      page.Line(
          absl::StrCat("Also ", title, ": ", FormatSize(bytes), " at its end",
                       analysis::RanOutOfMemory(process) ? ", and it ran out of memory" : ""));
    }
  }
  if (!page.in_full() && count > most_whole + kMostProcesses) {
    page.Line(absl::StrCat("and ", count - most_whole - kMostProcesses,
                           " more processes. `vramtrace report --all` shows them."));
  }
}

}  // namespace

std::string DeviceHeadline(const ProcessResult& process, const analysis::DeviceResult& device) {
  uint64_t left = 0;
  for (const Finding& finding : process.findings) {
    if (finding.device == device.device && finding.verdict != Verdict::kLibrary)
      left += finding.bytes;
  }
  return Headline(process, device, left);
}

std::string ToText(const analysis::Result& result, bool in_full, bool has_colour) {
  Page page(in_full, has_colour);
  for (const std::string& note : NoteTexts(result.notes)) {
    page.Wrapped("", note);
    page.Line();
  }
  const std::optional<analysis::Job> job = analysis::MergeRanks(result);
  // With the others missing, one rank's own report says more.
  const bool is_job = job && job->ranks.size() > 1;
  if (is_job) PrintJob(page, *job);
  if (is_job && !in_full) PrintTimingOfRanks(page, result);
  Processes(page, result, is_job);
  if (job && !is_job) {
    page.Wrapped("note: ", absl::StrCat("Of the job's ", job->world_size, " ranks, only rank ",
                                        job->ranks.front().number, " is in this report."));
  }
  for (size_t i = 0; i < result.unreadable.size(); ++i) {
    if (!in_full && i == kMostProcesses) {
      page.Line(absl::StrCat("and ", result.unreadable.size() - i, " more"));
      break;
    }
    page.Wrapped("left out: ", result.unreadable[i].error);
    page.Mark("left out:", Style::kBad);
  }
  return page.Take();
}

}  // namespace vramtrace::report
