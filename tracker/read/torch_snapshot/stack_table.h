// The distinct frames and stacks of one of PyTorch's snapshots. Stack 0 is the empty one.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tracker/read/symbols/source_frame.h"

namespace vramtrace::torch_snapshot {

class StackTable {
 public:
  // Returns nothing for a frame that says nothing, such as the interpreter's or the recorder's.
  std::optional<uint32_t> AddFrame(std::string_view function, std::string_view file, uint32_t line);
  // Innermost first. The middle of a very deep one is left out.
  uint32_t AddStack(std::vector<uint32_t> frames);
  // Call it once, after the last frame.
  void FindUserFrames();

  // Fills `frames`, whose strings are reused.
  void CopyFrames(uint32_t stack, std::vector<symbols::SourceFrame>& frames) const;

  bool empty() const { return stacks_.size() == 1; }

 private:
  std::deque<symbols::SourceFrame> frames_;
  std::vector<std::vector<uint32_t>> stacks_{1};
};

}  // namespace vramtrace::torch_snapshot
