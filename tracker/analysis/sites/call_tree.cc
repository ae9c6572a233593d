#include "tracker/analysis/sites/call_tree.h"

#include "absl/strings/str_cat.h"

namespace vramtrace::analysis {

uint32_t CallTree::Intern(const SourceFrame& frame) {
  if (frame.function.empty() && frame.file.empty() && frame.module.empty()) return 0;
  const auto [entry, is_new] =
      frame_ids_.try_emplace(absl::StrCat(frame.function, "\n", frame.file, "\n", frame.module,
                                          "\n", frame.line, "\n", frame.source),
                             frames_.size());
  if (is_new) frames_.push_back(frame);
  return entry->second;
}

uint32_t CallTree::Add(const std::vector<SourceFrame>& stack) {
  uint32_t node = 0;
  for (size_t i = stack.size(); i-- > 0;) {
    const uint32_t frame = Intern(stack[i]);
    // A run of nameless calls in one binary says no more than the first.
    if (frame == 0 || (stack[i].function.empty() && frame == nodes_[node].frame)) continue;
    const auto [entry, is_new] = node_ids_.try_emplace({node, frame}, nodes_.size());
    if (is_new) nodes_.push_back({node, frame});
    node = entry->second;
  }
  return node;
}

}  // namespace vramtrace::analysis
