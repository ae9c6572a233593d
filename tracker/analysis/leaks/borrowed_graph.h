// The heap of a snapshot, with a lender's holder graph if it has none of its own. A block that
// the graph lacks takes the finding of its counterparts: the blocks there that the same calls made.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tracker/analysis/leaks/nearby_graphs.h"
#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

class BorrowedGraph {
 public:
  BorrowedGraph(const format::Snapshot& snapshot, const NearbyGraphs& nearby);
  BorrowedGraph(const BorrowedGraph&) = delete;
  BorrowedGraph& operator=(const BorrowedGraph&) = delete;

  HeapModel& heap() { return *heap_; }
  // Says whose graph it is, if that is borrowed.
  const std::optional<analysis::note::GraphBorrowed>& note() const { return note_; }

  // As the function of that name. The blocks are the snapshot's.
  std::vector<Suspect> FindSuspects(const Blocks& blocks, size_t explained);

 private:
  using CallPath = std::pair<format::Device, std::string>;

  struct Lender {
    explicit Lender(const format::Snapshot& snapshot);

    HeapModel heap;
    NodeSet rooted;
    absl::flat_hash_map<uint64_t, const format::Block*> blocks;  // Those in its graph, by id.
    std::map<CallPath, Blocks> by_call_path;                     // Those of the folds.
  };

  enum class Trust : uint8_t { kFull, kDoubtful, kNone };

  bool IsLater(const Lender& lender) const { return later_ && &lender == &*later_; }
  // A program lets go of things as it goes on, so what has no root later may have had one before.
  Trust TrustIn(const Lender& lender, const format::Block& block);
  uint64_t BytesExplainedBy(const Lender& lender);
  void Graft();
  void Qualify(Suspect& suspect, size_t inferred, bool is_gathering);

  const format::Snapshot& snapshot_;
  std::optional<Lender> earlier_;
  std::optional<Lender> later_;
  Lender* chosen_ = nullptr;
  std::map<uint32_t, std::string> paths_;  // By stack: its PathKey.
  format::Snapshot grafted_;
  std::optional<HeapModel> heap_;
  std::optional<analysis::note::GraphBorrowed> note_;
};

}  // namespace vramtrace::analysis
