// Explains failed allocations, from the snapshot that was taken at one of them.
#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/analysis/leaks/suspects.h"
#include "tracker/read/records/history.h"

namespace vramtrace::analysis {

class PostMortem {
 public:
  // `folds` are the process's as they were last known. `log`, if any, ends at the snapshot's
  // failure. All must outlive it.
  PostMortem(const format::Snapshot& snapshot, std::span<const format::Fold> folds,
             const format::History* log = nullptr);

  // The failure that the snapshot was taken for, in full.
  OomResult Explain();

  // The arithmetic and the cause of a failure that has no holder graph of its own, given the
  // blocks that were alive then. Those that this snapshot has keep its verdicts.
  OomResult Weigh(const format::Oom& oom, std::span<const format::Block> blocks);

  // The same in full, from a snapshot of those blocks that has the failure and their stacks.
  OomResult Explain(const format::Snapshot& state);

 private:
  class CauseClassifier;
  OomResult Explain(HeapModel& state);
  void AddFindings(const CauseClassifier& cause_of, const format::Snapshot& state,
                   OomResult& result);

  HeapModel heap_;
  std::span<const format::Fold> folds_;
  const format::History* log_;
  std::vector<Suspect> suspects_;
  absl::flat_hash_map<uint64_t, LetGo> held_;  // The blocks of models that were let go of.
  absl::flat_hash_map<uint64_t, const Suspect*> suspect_of_block_;
};

}  // namespace vramtrace::analysis
