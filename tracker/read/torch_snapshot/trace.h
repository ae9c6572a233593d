// One of PyTorch's snapshots as a trace. Its replay never fails.
#pragma once

#include <map>

#include "tracker/read/torch_snapshot/history.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::torch_snapshot {

class SnapshotTrace final : public trace::Trace {
 public:
  using Frames = std::vector<symbols::SourceFrame>;

  explicit SnapshotTrace(Snapshot snapshot);

  // What the file says beyond its events, which are gone from here.
  const Snapshot& snapshot() const { return snapshot_; }

  const trace::Outline& outline() const override { return history_.outline; }
  absl::Status Replay(const trace::Observer& observer) override;
  const Frames& FramesOf(uint32_t stack) override;
  const symbols::SourceFrame& SiteAmong(const Frames& frames) const override;
  const format::Owner* OwnerOf(uint64_t block) const override;
  std::vector<trace::Annotation> Annotations() const override;
  std::vector<std::string> Gaps() override;

 private:
  Snapshot snapshot_;
  History history_;
  std::map<format::Role, format::Owner> owners_;
  Frames frames_;  // Of the stack that was last asked for.
};

}  // namespace vramtrace::torch_snapshot
