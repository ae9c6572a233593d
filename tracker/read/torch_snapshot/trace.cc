#include "tracker/read/torch_snapshot/trace.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tracker/read/torch_snapshot/history.h"

namespace vramtrace::torch_snapshot {
namespace {

class SnapshotTrace final : public trace::Trace {
 public:
  explicit SnapshotTrace(Snapshot snapshot)
      : snapshot_(std::move(snapshot)), history_(Reconstruct(snapshot_)) {
    snapshot_.devices = {};
    outline_.process.program = snapshot_.path;
    outline_.process.start_time = history_.start_time;
    outline_.ooms = history_.ooms;
    outline_.end_time = history_.end_time;
    outline_.has_clock = history_.has_clock;
    roles_.resize(history_.lives.size() + 1);
    for (const Life& life : history_.lives) {
      roles_[life.id] = life.role;
      if (life.role != format::Role::kUnknown) owners_[life.role].role = life.role;
    }
  }

  const trace::Outline& outline() const override { return outline_; }

  absl::Status Replay(trace::Observer& observer) override {
    for (const Step& step : history_.steps) {
      if (step.kind == Step::kOom) {
        observer.OnOom(history_.ooms[step.index]);
      } else if (step.kind == Step::kBegin) {
        observer.OnAllocate(history_.lives[step.index].ToBlock());
      } else {
        observer.OnFree(history_.lives[step.index].ToBlock(), step.time);
      }
    }
    return absl::OkStatus();
  }

  const std::vector<symbols::SourceFrame>& FramesOf(uint32_t stack) override {
    if (std::exchange(framed_, stack) != stack) frames_ = snapshot_.stacks.FramesOf(stack);
    return frames_;
  }

  const format::Owner* OwnerOf(uint64_t block) const override {
    const auto found = block < roles_.size() ? owners_.find(roles_[block]) : owners_.end();
    return found != owners_.end() ? &found->second : nullptr;
  }

  // The marks have a ring buffer of their own, so some may be outside the trace or lack a partner.
  std::vector<trace::Annotation> Annotations() const override {
    std::vector<trace::Annotation> annotations;
    std::vector<std::vector<uint64_t>> starts(snapshot_.mark_names.size());
    const uint64_t begin = history_.start_time;
    const uint64_t end = begin + history_.end_time;
    const auto add = [&](uint32_t name, uint64_t from, uint64_t to) {
      if (!history_.has_clock || to < std::max(from, begin) || from > end) return;
      annotations.push_back(
          {std::max(from, begin) - begin, to - begin, snapshot_.mark_names[name]});
    };
    for (const Mark& mark : snapshot_.marks) {
      std::vector<uint64_t>& open = starts[mark.name];
      if (mark.is_start) {
        open.push_back(mark.time);
      } else if (!open.empty()) {
        add(mark.name, open.back(), mark.time);
        open.pop_back();
      }
    }
    for (uint32_t name = 0; name < starts.size(); ++name) {
      for (const uint64_t start : starts[name]) add(name, start, end);
    }
    return annotations;
  }

  std::vector<std::string> Gaps() override {
    std::vector<std::string> gaps = snapshot_.notes;
    gaps.insert(gaps.end(), history_.notes.begin(), history_.notes.end());
    return gaps;
  }

 private:
  Snapshot snapshot_;
  History history_;
  trace::Outline outline_;
  std::vector<format::Role> roles_;  // By id.
  std::map<format::Role, format::Owner> owners_;
  uint32_t framed_ = 0;
  std::vector<symbols::SourceFrame> frames_;  // Of that stack.
};

}  // namespace

std::unique_ptr<trace::Trace> TraceOf(Snapshot snapshot) {
  return std::make_unique<SnapshotTrace>(std::move(snapshot));
}

}  // namespace vramtrace::torch_snapshot
