// Gives each surviving block a verdict, and groups the blocks that have one cause.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/graph/holder_graph.h"
#include "tracker/analysis/graph/hops.h"
#include "tracker/analysis/graph/liveness.h"
#include "tracker/analysis/result/finding.h"
#include "tracker/analysis/result/result.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {

using symbols::NamedStacks;
using Blocks = std::vector<const format::Block*>;

// A block that is still allocated, with its place in the graph.
struct Survivor {
  const format::Block* block = nullptr;
  NodeId node = kNone;
  int fold = 0;  // The last to begin before it was allocated, from 0, or -1.
};

int FoldOf(const format::Snapshot& snapshot, const format::Block& block);
// Null unless the block stands for many.
const format::Crowd* CrowdOf(const format::Snapshot& snapshot, const format::Block& block);
size_t CountOf(const format::Snapshot& snapshot, const std::vector<Survivor>& blocks);
uint64_t BytesOf(const std::vector<Survivor>& blocks);

struct StepGrowth {
  int64_t bytes_per_step = 0;
  bool is_steady = true;
  bool is_by_model_call = false;
};

// The blocks of one finding, and what holds them.
struct Suspect {
  format::Device device() const { return blocks.front().block->device; }
  const Survivor& Largest() const;
  // The part of the key that names the path's root.
  std::string root_key() const { return key.substr(0, key.find('\n')); }

  std::string key;  // Made of names alone, one line for each step as far as the cut.
  Verdict verdict = Verdict::kUnknown;
  Confidence confidence = Confidence::kCertain;
  std::vector<Survivor> blocks;  // On one device.
  std::vector<Path> holders;
  NodeSet after_cut;  // What lives on once every marked step is cut. Empty if not worked out.
  std::vector<std::string> remarks;
  uint32_t traits = 0;  // Of advice::Trait: those that the paths show.
  const advice::Library* library = nullptr;
  std::optional<StepGrowth> step_growth;
  std::string release;
  std::map<uint32_t, uint64_t> stored;  // By the stack of each stored tensor, the bytes it keeps.
  std::vector<Content> contents;
  uint64_t bytes_per_item = 0;
  bool is_collection = false;  // See collections.h.
  bool is_bounded = false;     // A deque that is well on its way to its maxlen.
};

// One snapshot, ready to be asked about.
struct HeapModel {
  explicit HeapModel(const format::Snapshot& snapshot);

  const format::Snapshot& snapshot;
  NamedStacks stacks;
  // As far as they were asked for: by stack, and whether the block is a tensor.
  absl::flat_hash_map<std::pair<uint32_t, bool>, const advice::Library*> libraries;
  HolderGraph graph;
  Objects objects;
  std::optional<LivenessSimulator> liveness;
  std::vector<NodeId> roots;
  absl::flat_hash_set<uint64_t> graph_state;  // The blocks that go with the last CUDA graph.
  std::span<const uint64_t> periods;  // If set, the first blocks of what stands in for the folds.
  // If set, the item that a block is part of, by its id. That goes before its period.
  const absl::flat_hash_map<uint64_t, int>* items = nullptr;

  // The lowest id of the blocks that the roots reach only through the node.
  uint64_t OldestBlockKeptBy(NodeId node);
  std::vector<uint64_t> oldest_kept;  // Its cache. Clear it if the graph changes.

  // Why the graph may lack holders, or "".
  std::string Gap() const;
};

// Only the largest `explained` suspects of each kind get second holders and the bytes that a cut
// frees.
std::vector<Suspect> FindSuspects(HeapModel& heap, const Blocks& blocks, size_t explained);

// The two halves of FindSuspects. Each is given blocks of one device. No path uses `left_out`.
std::vector<Suspect> GroupRetained(HeapModel& heap, const std::vector<Survivor>& blocks,
                                   size_t explained, const EdgeSet& left_out);
std::vector<Suspect> GroupUnrooted(HeapModel& heap, const std::vector<Survivor>& blocks,
                                   Verdict verdict, const NodeSet& candidates, size_t explained);

}  // namespace vramtrace::analysis
