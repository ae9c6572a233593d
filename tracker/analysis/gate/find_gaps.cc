#include "tracker/analysis/gate/find_gaps.h"

#include <algorithm>

#include "tracker/analysis/ranks/ranks.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::HasNote;
using analysis::ProcessResult;
using gap::PartOfProcess;
namespace note = analysis::note;

std::optional<PartOfProcess::Cause> WhyOnlyPart(const ProcessResult& process, uint64_t limit) {
  if (HasNote<note::LogLost>(process.notes)) return PartOfProcess::kLogLost;
  if (analysis::HasCutFile(process.notes)) return PartOfProcess::kFileCut;
  if (!process.is_complete) return PartOfProcess::kNotEnded;
  const auto has_growth = [](const Finding& one) { return one.bytes_per_fold.has_value(); };
  if (process.HasFolds() && !std::ranges::all_of(process.findings, has_growth))
    return PartOfProcess::kGrowthUnknown;
  if (HasNote<note::Drift>(process.notes, [&](const auto& drift) { return drift.bytes() > limit; }))
    return PartOfProcess::kDrift;
  return std::nullopt;
}

void AddMissingRanks(const analysis::Result& result, Judgement& judgement) {
  const std::optional<analysis::Job> job = analysis::MergeRanks(result);
  if (!job) return;
  for (const analysis::Difference& difference : job->differences) {
    if (difference.kind == analysis::Difference::kMissing)
      judgement.gaps.emplace_back(gap::MissingRanks{difference.ranks});
  }
}

int64_t LargestGrowthPerStep(const analysis::Result& result) {
  int64_t largest = 0;
  for (const ProcessResult& process : result.processes) {
    for (const analysis::DeviceResult& device : process.devices)
      largest = std::max(largest, device.growth_per_step.value_or(0));
  }
  return largest;
}

// Their growth counts as any does, but nobody can say that they have not leaked.
void AddUnknownHolders(const ProcessResult& process, Judgement& judgement) {
  int64_t bytes = 0;
  for (const Finding& finding : process.findings) {
    if (finding.verdict == analysis::Verdict::kUnknown)
      bytes += static_cast<int64_t>(finding.bytes);
  }
  if (bytes <= judgement.limit) return;
  (process.HasFolds() ? judgement.notes : judgement.gaps)
      .emplace_back(gap::UnknownHolders{&process, bytes});
}

}  // namespace

void AddGaps(const analysis::Result& result, Judgement& judgement) {
  const auto misuse = [&](Gap gap) {
    judgement.gaps.push_back(std::move(gap));
    judgement.is_misused = true;
  };
  const std::vector<ProcessResult>& processes = result.processes;
  if (!processes.empty() && processes.front().imported) return misuse(gap::NotARun{});
  if (processes.empty() && result.unreadable.empty())
    judgement.gaps.emplace_back(gap::NothingRecorded{});
  for (const run::Unreadable& process : result.unreadable) misuse(process);
  for (const analysis::Note& one : result.notes) {
    if (const auto* unmatched = std::get_if<note::MarkUnmatched>(&one)) misuse(*unmatched);
  }

  const size_t before = judgement.gaps.size();
  for (const ProcessResult& process : processes) {
    judgement.is_misused |= analysis::HasCutFile(process.notes);
    if (const auto cause = WhyOnlyPart(process, judgement.limit)) {
      judgement.gaps.emplace_back(PartOfProcess{&process, *cause});
    } else {
      AddUnknownHolders(process, judgement);
    }
  }
  const bool is_whole = judgement.gaps.size() == before;
  AddMissingRanks(result, judgement);

  if (processes.empty() || judgement.is_misused ||
      std::ranges::any_of(processes, &ProcessResult::HasFolds))
    return;
  const format::Process& asked = processes.front().process;
  if (!processes.front().folds.empty() && !asked.fold_function.empty()) {
    misuse(gap::NoFoldMarked{asked.fold_function});
  } else if (is_whole) {
    judgement.notes.emplace_back(gap::NoFolds{LargestGrowthPerStep(result)});
  }
}

}  // namespace vramtrace::gate
