// The scene of a snapshot, with a witness's holder graph if it has none of its own. A block that
// the graph lacks takes the finding of its fellows: the blocks there that the same calls made.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tracker/analysis/leaks/leaks.h"
#include "tracker/analysis/leaks/witnesses.h"

namespace vramtrace::analysis {

class Stage {
 public:
  using Blocks = std::vector<const format::Block*>;

  Stage(const format::Snapshot& snapshot, const Witnesses& witnesses);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  Scene& scene() { return *scene_; }

  // As the function of that name. The blocks are the snapshot's.
  std::vector<Leak> FindLeaks(const Blocks& blocks, size_t explained);

 private:
  using Kin = std::pair<format::Device, std::string>;

  struct Witness {
    explicit Witness(const format::Snapshot& snapshot);

    Scene scene;
    NodeSet rooted;
    absl::flat_hash_map<uint64_t, const format::Block*> blocks;  // Those in its graph, by id.
    std::map<Kin, Blocks> kin;                                   // Those of the folds.
  };

  enum class Trust : uint8_t { kFull, kDoubtful, kNone };

  bool IsLater(const Witness& witness) const { return later_ && &witness == &*later_; }
  // A program lets go of things as it goes on, so what has no root later may have had one before.
  Trust TrustIn(const Witness& witness, const format::Block& block);
  uint64_t BytesExplainedBy(const Witness& witness);
  void Graft();
  void Qualify(Leak& leak, size_t inferred, bool is_gathering);

  const format::Snapshot& snapshot_;
  std::optional<Witness> earlier_;
  std::optional<Witness> later_;
  Witness* chosen_ = nullptr;
  std::map<uint32_t, std::string> paths_;  // By stack: its PathKey.
  format::Snapshot grafted_;
  std::optional<Scene> scene_;
};

}  // namespace vramtrace::analysis
