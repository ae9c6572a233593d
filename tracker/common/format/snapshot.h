// The contents of one snapshot file. It stands alone: every id in it refers to a record in it.
#pragma once

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "tracker/common/format/graph.h"
#include "tracker/common/format/names.h"
#include "tracker/common/format/pressure.h"
#include "tracker/common/format/records.h"

namespace vramtrace::format {

struct Snapshot {
  Process process;
  SnapshotInfo info;
  std::vector<Note> notes;
  std::vector<Fold> folds;  // All that have begun.
  std::vector<Module> modules;
  std::vector<Code> codes;
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  std::vector<Block> blocks;  // The live ones, segments included.
  std::vector<Crowd> crowds;  // In the order of their blocks.
  std::vector<Pool> pools;
  std::vector<AllocatorTotals> totals;
  std::vector<Owner> owners;
  std::vector<Card> cards;
  std::vector<Oom> ooms;  // The one that it was taken for, if any.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Location> locations;
  std::vector<SourceText> sources;
  std::vector<NodeName> node_names;
  std::vector<EdgeName> edge_names;
};

// The lists of a Snapshot or a const Snapshot, in file order.
template <class S>
auto ListsOf(S& s) {
  return std::tie(s.notes, s.folds, s.modules, s.codes, s.frames, s.stacks, s.blocks, s.crowds,
                  s.pools, s.totals, s.owners, s.cards, s.ooms, s.nodes, s.edges, s.locations,
                  s.sources, s.node_names, s.edge_names);
}

template <class T>
void SortById(std::vector<T>& records) {
  std::sort(records.begin(), records.end(), [](const T& a, const T& b) { return a.id < b.id; });
}

// Writes the file whole or not at all, readable by its owner alone. Returns 0 or an errno.
int WriteSnapshot(const Snapshot& snapshot, const std::string& path);

}  // namespace vramtrace::format
