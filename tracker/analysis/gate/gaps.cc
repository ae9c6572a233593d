#include "tracker/analysis/gate/gaps.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/pipeline/drift.h"
#include "tracker/analysis/ranks/ranks.h"
#include "tracker/common/base/size.h"
#include "tracker/read/records/cut.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::Life;
using analysis::ProcessResult;

constexpr size_t kMostRanksNamed = 8;

std::string NameOf(const ProcessResult& process) {
  return process.is_rank ? absl::StrCat("Rank ", process.process.rank)
                         : absl::StrCat("Process ", process.process.pid);
}

bool HasFolds(const ProcessResult& process) {
  return !process.folds.empty() && !process.folds.front().is_whole_run;
}

bool HasCutFile(const ProcessResult& process) {
  return format::HasCutLog(process.notes) || format::HasCutSnapshot(process.notes);
}

// Why the recording does not have all that the process did, or "".
std::string GapOf(const ProcessResult& process, uint64_t limit) {
  if (format::HasLostLog(process.notes)) return "has an event log that cannot be read";
  if (HasCutFile(process)) return "has a file that is cut short";
  if (!process.is_complete) {
    const Life life = process.ending ? process.ending->life : Life::kUnknown;
    return life == Life::kRunning   ? "still runs"
           : life == Life::kKilled  ? "was killed, crashed or called _exit()"
           : life == Life::kUnknown ? "was killed or still runs"
                                    : "was not tracked to its end";
  }
  const auto has_growth = [](const Finding& one) { return one.bytes_per_fold.has_value(); };
  if (HasFolds(process) &&
      !std::all_of(process.findings.begin(), process.findings.end(), has_growth))
    return "has no known growth, which needs the snapshots of its last two folds";
  for (const std::string& note : process.notes) {
    if (analysis::DriftIn(note) > limit)
      return "has totals that differ from its allocator's by more than the limit";
  }
  return "";
}

void AddMissingRanks(const analysis::Result& result, Judgement& judgement) {
  const std::optional<analysis::Job> job = analysis::MergeRanks(result);
  if (!job) return;
  for (const analysis::Difference& difference : job->differences) {
    if (difference.kind != analysis::Difference::kMissing) continue;
    const std::vector<int32_t>& ranks = difference.ranks;
    const auto end = ranks.begin() + std::min(ranks.size(), kMostRanksNamed);
    judgement.gaps.push_back(absl::StrCat(
        "Nothing was recorded of ", ranks.size() == 1 ? "rank " : "ranks ",
        absl::StrJoin(ranks.begin(), end, ", "), end != ranks.end() ? " and more." : "."));
  }
}

// With no folds only leaked bytes count, so a run may pass although it is seen to grow.
void NoteWithoutFolds(const analysis::Result& result, Judgement& judgement) {
  int64_t per_step = 0;
  for (const ProcessResult& process : result.processes) {
    for (const analysis::DeviceResult& device : process.devices)
      per_step = std::max(per_step, device.growth_per_step.value_or(0));
  }
  judgement.notes.push_back(absl::StrCat(
      "No fold was marked or found, so only leaked bytes count",
      per_step > 0 ? ", and not the growth of " + FormatSize(per_step) + " each step" : "",
      ". Mark folds to count what is retained."));
}

// Their growth counts as any does, but nobody can say that they have not leaked.
void AddUnknown(const ProcessResult& process, Judgement& judgement) {
  int64_t bytes = 0;
  for (const Finding& finding : process.findings) {
    if (finding.verdict == analysis::Verdict::kUnknown)
      bytes += static_cast<int64_t>(finding.bytes);
  }
  if (bytes <= judgement.limit) return;
  (HasFolds(process) ? judgement.notes : judgement.gaps)
      .push_back(absl::StrCat(NameOf(process), " holds ", FormatSize(bytes),
                              " whose holders are not known, so that may have leaked."));
}

}  // namespace

void AddGaps(const analysis::Result& result, Judgement& judgement) {
  const auto misuse = [&](std::string gap) {
    judgement.gaps.push_back(std::move(gap));
    judgement.is_misused = true;
  };
  const std::vector<ProcessResult>& processes = result.processes;
  if (!processes.empty() && processes.front().imported) {
    misuse("PyTorch's snapshots have no folds and no holders. Record with: vramtrace run");
    return;
  }
  if (processes.empty() && result.unreadable.empty())
    judgement.gaps.emplace_back("Nothing was recorded.");
  for (const analysis::Unreadable& process : result.unreadable) misuse(process.error);
  for (const std::string& note : result.notes) {
    if (absl::StrContains(note, " never matched: ")) misuse(note);
  }
  const size_t before = judgement.gaps.size();
  for (const ProcessResult& process : processes) {
    judgement.is_misused |= HasCutFile(process);
    if (const std::string gap = GapOf(process, judgement.limit); !gap.empty()) {
      judgement.gaps.push_back(absl::StrCat(NameOf(process), " ", gap, "."));
    } else {
      AddUnknown(process, judgement);
    }
  }
  const bool is_whole = judgement.gaps.size() == before;
  AddMissingRanks(result, judgement);
  if (processes.empty() || judgement.is_misused ||
      std::any_of(processes.begin(), processes.end(), HasFolds))
    return;
  const format::Process& asked = processes.front().process;
  if (!processes.front().folds.empty() && !asked.fold_function.empty()) {
    misuse("--fold " + asked.fold_function + " marked no fold.");
  } else if (is_whole) {
    NoteWithoutFolds(result, judgement);
  }
}

}  // namespace vramtrace::gate
