#include "tracker/analysis/gate/find_gaps.h"

#include <algorithm>

#include "tracker/analysis/ranks/ranks.h"

namespace vramtrace::gate {
namespace {

using analysis::ProcessResult;
using gap::PartOfProcess;
namespace note = analysis::note;

void AddMissingRanks(const analysis::Result& result, Judgement& judgement) {
  const std::optional<analysis::Job> job = analysis::MergeRanks(result);
  if (!job) return;
  for (const analysis::Difference& difference : job->differences) {
    if (difference.kind == analysis::Difference::kMissing)
      judgement.gaps.emplace_back(gap::MissingRanks{difference.ranks});
  }
}

// Their growth counts as any does, but nobody can say that they have not leaked.
void AddUnknownHolders(const ProcessResult& process, Judgement& judgement) {
  const auto bytes = static_cast<int64_t>(BytesWithUnknownHolders(process));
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

  for (const ProcessResult& process : processes) {
    judgement.is_misused |= analysis::HasCutFile(process.notes);
    if (const auto cause = BlindnessOf(process, judgement.limit)) {
      judgement.gaps.emplace_back(PartOfProcess{&process, *cause});
    } else {
      AddUnknownHolders(process, judgement);
    }
  }

  AddMissingRanks(result, judgement);

  if (processes.empty() || judgement.is_misused ||
      std::ranges::any_of(processes, &ProcessResult::HasFolds))
    return;
  const format::Process& asked = processes.front().process;
  if (!processes.front().folds.empty() && !asked.fold_function.empty()) {
    misuse(gap::NoFoldMarked{asked.fold_function});
  }
}

}  // namespace vramtrace::gate
