// Gives each surviving block a verdict, and groups the blocks that have one cause.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/graph/fate.h"
#include "tracker/analysis/graph/holder_graph.h"
#include "tracker/analysis/graph/steps.h"
#include "tracker/analysis/pipeline/result.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {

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

// The blocks of one finding, and what holds them.
struct Leak {
  std::string key;  // Made of names alone.
  Verdict verdict = Verdict::kUnknown;
  Confidence confidence = Confidence::kCertain;
  std::vector<Survivor> blocks;  // On one device.
  std::vector<Path> holders;
  NodeSet after_cut;  // What lives on once every marked step is cut. Empty if not worked out.
  std::vector<std::string> remarks;
  uint32_t traits = 0;  // Of rules::Trait: those that the paths show.
  const rules::Library* library = nullptr;
};

// One snapshot, ready to be asked about.
struct Scene {
  explicit Scene(const format::Snapshot& snapshot);

  const format::Snapshot& snapshot;
  Stacks stacks;
  // As far as they were asked for: by stack, and whether the block is a tensor.
  absl::flat_hash_map<std::pair<uint32_t, bool>, const rules::Library*> libraries;
  HolderGraph graph;
  Namer namer;
  std::optional<Fate> fate;
  std::vector<NodeId> roots;
  absl::flat_hash_set<uint64_t> graph_state;  // The blocks that go with the last CUDA graph.
  std::span<const uint64_t> periods;  // If set, the first blocks of what stands in for the folds.

  // Why the graph may lack holders, or "".
  std::string Gap() const;
};

// Only the largest `explained` leaks of each kind get second holders and the bytes that a cut
// frees.
std::vector<Leak> FindLeaks(Scene& scene, const std::vector<const format::Block*>& blocks,
                            size_t explained);

// The two halves of FindLeaks. Each is given blocks of one device. No path uses `left_out`.
std::vector<Leak> GroupRetained(Scene& scene, const std::vector<Survivor>& blocks, size_t explained,
                                const EdgeSet& left_out);
std::vector<Leak> GroupUnrooted(Scene& scene, const std::vector<Survivor>& blocks, Verdict verdict,
                                const NodeSet& candidates, size_t explained);

}  // namespace vramtrace::analysis
