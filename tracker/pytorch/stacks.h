// The distinct frames and stacks of one of PyTorch's snapshots. Stack 0 is the empty one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracker/analysis/finding.h"

namespace vramtrace::pytorch {

class Stacks {
 public:
  // Returns nothing for a frame that says nothing, such as the interpreter's or the recorder's.
  std::optional<uint32_t> AddFrame(std::string_view function, std::string_view file, uint32_t line);
  // Innermost first. The middle of a very deep one is left out.
  uint32_t AddStack(std::vector<uint32_t> frames);
  // Call it once, after the last frame.
  void FindUserFrames();

  const analysis::Frame& frame(uint32_t id) const { return frames_[id]; }
  std::span<const uint32_t> IdsOf(uint32_t stack) const { return stacks_[stack]; }
  std::vector<analysis::Frame> FramesOf(uint32_t stack) const;

  bool empty() const { return stacks_.size() == 1; }

  // The innermost Python frame that is not PyTorch's, if that is another library's.
  std::optional<uint32_t> LibraryFrameOf(uint32_t stack) const;

  struct Origin {
    analysis::Frame site;
    std::string key;  // Tells sites apart, on any machine. Empty for the empty stack.
    format::Role role = format::Role::kUnknown;
    std::string_view library;  // Such as "cuBLAS workspaces", if C++ frames show that.
  };
  Origin OriginOf(uint32_t stack) const;

 private:
  std::vector<analysis::Frame> frames_;
  std::vector<std::vector<uint32_t>> stacks_{1};
};

}  // namespace vramtrace::pytorch
