// Says which model a block belongs to and what it is for: from what was noted while the model
// lived, then from the graph, then from the stack that allocated it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

struct BlockOwner {
  std::string model;  // The user's name for it, or else its class.
  std::string name;   // Of the parameter or layer within it.
  format::Role role = format::Role::kUnknown;
  std::string shape;
  uint64_t viewed_bytes = 0;  // By the tensors that are held for their own sake. 0 if unknown.
  bool is_leaf = false;       // Gradients accumulate in it.
};

std::string ModelOf(const format::Owner& owner);

// The model and the role, from a stack alone. `model` is the one that it was recorded with.
BlockOwner GuessOwner(const std::vector<SourceFrame>& frames, std::string model);

class Owners {
 public:
  Owners(HeapModel& heap, const std::vector<Suspect>& suspects);

  BlockOwner Of(const Survivor& survivor);

 private:
  std::vector<NodeId> Holders(NodeId id, format::NodeClass node_class) const;
  std::vector<NodeId> TensorsOf(NodeId block) const;
  const format::Owner* NotedOwnerOfTensor(NodeId tensor) const;
  void ReadGraph(NodeId block, BlockOwner& owner) const;
  void ReadStack(uint32_t stack, BlockOwner& owner);
  BlockOwner Direct(const Survivor& survivor);

  HeapModel& heap_;
  absl::flat_hash_map<uint64_t, const format::Owner*> noted_;
  absl::flat_hash_map<uint32_t, BlockOwner> guesses_;  // By stack.
  std::map<int, std::set<std::string>> models_by_fold_;
};

}  // namespace vramtrace::analysis
