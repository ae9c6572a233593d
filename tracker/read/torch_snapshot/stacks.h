// The distinct frames and stacks of one of PyTorch's snapshots. Stack 0 is the empty one.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/result/finding.h"

namespace vramtrace::torch_snapshot {

class Stacks {
 public:
  // Returns nothing for a frame that says nothing, such as the interpreter's or the recorder's.
  std::optional<uint32_t> AddFrame(std::string_view function, std::string_view file, uint32_t line);
  // Innermost first. The middle of a very deep one is left out.
  uint32_t AddStack(std::vector<uint32_t> frames);
  // Call it once, after the last frame.
  void FindUserFrames();

  const symbols::SourceFrame& frame(uint32_t id) const { return frames_[id]; }
  std::span<const uint32_t> IdsOf(uint32_t stack) const { return stacks_[stack]; }
  std::vector<symbols::SourceFrame> FramesOf(uint32_t stack) const;

  size_t size() const { return stacks_.size(); }
  bool empty() const { return stacks_.size() == 1; }

  // The innermost Python frame that is not PyTorch's, if that is another library's.
  std::optional<uint32_t> LibraryFrameOf(uint32_t stack) const;

  // What a stack that is not empty says of its block. No frame is copied to find that.
  struct Summary {
    uint32_t site = 0;
    format::Role role = format::Role::kUnknown;
    std::string_view library;  // Such as "cuBLAS workspaces", if C++ frames show that.
  };
  Summary SummaryOf(uint32_t stack) const;

  struct Origin {
    symbols::SourceFrame site;
    std::string key;  // The same on any machine, so namesakes share it. Empty for no stack.
    std::string_view library;
  };
  Origin OriginOf(const Summary& summary) const;

 private:
  // Of one frame, worked out when it is first needed.
  struct Traits {
    const advice::Library* library = nullptr;
    format::Role role = format::Role::kUnknown;
    format::Role role_as_caller = format::Role::kUnknown;  // Of the user's code.
    bool is_known = false;
  };
  const Traits& TraitsOf(uint32_t id) const;
  uint32_t SiteOf(uint32_t stack) const;

  std::deque<symbols::SourceFrame> frames_;
  mutable std::vector<Traits> traits_;
  std::vector<std::vector<uint32_t>> stacks_{1};
};

}  // namespace vramtrace::torch_snapshot
