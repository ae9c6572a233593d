#include "tracker/read/trace/snapshot_trace.h"

#include <algorithm>
#include <utility>

#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::trace {
namespace {

class SnapshotTrace final : public Trace {
 public:
  explicit SnapshotTrace(format::Snapshot snapshot)
      : snapshot_(std::move(snapshot)),
        stacks_(snapshot_),
        outline_{snapshot_.process, snapshot_.folds, snapshot_.ooms, snapshot_.info.time,
                 snapshot_.info.time} {
    snapshot_.nodes = {};
    snapshot_.edges = {};
    std::sort(snapshot_.blocks.begin(), snapshot_.blocks.end(),
              [](auto& a, auto& b) { return a.id < b.id; });
    uint64_t time = 0;
    for (format::Block& block : snapshot_.blocks)
      time = block.time = std::clamp(block.time, time, outline_.end_time);
    for (const format::Owner& owner : snapshot_.owners) owners_[owner.block] = &owner;
  }

  const Outline& outline() const override { return outline_; }

  absl::Status Replay(const Observer& observer) override {
    for (const format::Block& block : snapshot_.blocks) observer.on_event({block, block.time});
    for (const format::Oom& oom : outline_.ooms) observer.on_oom(oom);
    return absl::OkStatus();
  }

  const std::vector<symbols::SourceFrame>& FramesOf(uint32_t stack) override {
    stacks_.Forget();
    return stacks_.FramesOf(stacks_.Has(stack) ? stack : 0);
  }

  std::string ModelOf(uint32_t stack) override {
    return stacks_.Has(stack) ? stacks_.RecordOf(stack).model : "";
  }

  const format::Owner* OwnerOf(uint64_t block) const override {
    const auto found = owners_.find(block);
    return found != owners_.end() ? found->second : nullptr;
  }

 private:
  format::Snapshot snapshot_;
  symbols::NamedStacks stacks_;
  Outline outline_;
  absl::flat_hash_map<uint64_t, const format::Owner*> owners_;
};

}  // namespace

std::unique_ptr<Trace> TraceOf(format::Snapshot snapshot) {
  return std::make_unique<SnapshotTrace>(std::move(snapshot));
}

}  // namespace vramtrace::trace
