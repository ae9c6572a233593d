// Named stacks with their common callers merged. Stacks with the same names get the same node.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/analysis/result/finding.h"

namespace vramtrace::analysis {

class CallTree {
 public:
  struct Node {
    uint32_t caller = 0;
    uint32_t frame = 0;
  };

  // Returns the node of the innermost frame, which is the first.
  uint32_t Add(const std::vector<SourceFrame>& stack);
  uint32_t Intern(const SourceFrame& frame);

  // The first of each stands for none.
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<SourceFrame>& frames() const { return frames_; }

 private:
  std::vector<Node> nodes_ = {Node()};
  std::vector<SourceFrame> frames_ = {SourceFrame()};
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> node_ids_;
  absl::flat_hash_map<std::string, uint32_t> frame_ids_;
};

}  // namespace vramtrace::analysis
