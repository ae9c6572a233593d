// Writes the Python that frees a retained finding now. Each name from the program is checked to be
// an identifier or is quoted, so that it stays data.
#pragma once

#include <string>
#include <vector>

#include "tracker/analysis/leaks/path_tree.h"

namespace vramtrace::analysis {

class ReleasePlan {
 public:
  explicit ReleasePlan(HeapModel& heap) : heap_(heap) {}

  bool is_possible() const { return is_possible_; }

  // Adds the statements that make one holder let go.
  void Add(const Group& group);

  // Plays out the `cut`, which has the edges of all those holders. Returns "" unless that frees the
  // blocks, and no others.
  std::string Finish(const std::vector<Survivor>& blocks, EdgeSet cut) const;

 private:
  using Hops = std::span<const Hop>;

  void AddStatement(const std::string& statement);
  std::string ExpressionFor(Hops hops);
  bool AddCallOfLibrary(const Group& group);
  void AddItems(const Group& items);
  void AddVariable(const Prefix& prefix, const Group& group);

  HeapModel& heap_;
  std::vector<std::string> statements_;
  std::vector<NodeId> kept_;     // The blocks of tensors that are only detached.
  std::vector<EdgeId> spared_;   // They lead to containers, which lose only some items.
  std::vector<EdgeId> deleted_;  // To items.
  bool is_possible_ = true;
};

// A sentence for a finding that has no statement.
std::string WhyNoRelease(const Path& holder);

}  // namespace vramtrace::analysis
