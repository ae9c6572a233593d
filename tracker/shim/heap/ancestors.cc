// Tarjan's algorithm, without recursion since autograd chains run to millions of nodes. A strongly
// connected component that closes without reaching an ancestor is a dead end. Every open node
// reaches the current one, so once that reaches an ancestor, all of them are ancestors.
#include "tracker/shim/heap/ancestors.h"

#include <algorithm>
#include <deque>

#include "tracker/shim/runtime/word_map.h"

namespace vramtrace::heap {
namespace {

using Kind = HeapMap::Kind;
using State = HeapMap::State;

class AncestorMarker {
 public:
  AncestorMarker(HeapMap& heap, bool has_chunks, PythonHeap* python, PointerFinder& finder)
      : heap_(heap), has_chunks_(has_chunks), python_(python), finder_(finder) {}

  bool is_whole() const { return is_whole_; }

  void MarkFrom(uintptr_t start) {
    for (bool leads = Enter(start); !calls_.empty();) {
      if (leads) return CloseAllAsAncestors();
      Call& call = calls_.back();
      if (successors_.size() == call.first_successor) {
        Leave();
        continue;
      }
      const uintptr_t next = successors_.back();
      successors_.pop_back();
      const State state = heap_.At(next).state;
      if (state == State::kOpen) call.low = std::min(call.low, *places_.Find(next));
      leads = state == State::kAncestor || (state == State::kUnvisited && Enter(next));
    }
  }

 private:
  struct Call {
    size_t first_successor;
    uint32_t place;  // In `open_`.
    uint32_t low;    // The earliest open node that it is known to reach.
  };

  // Opens the node. Returns whether it points directly to a block or a known ancestor.
  bool Enter(uintptr_t node) {
    const size_t first = successors_.size();
    const bool leads = ListSuccessors(node);
    if (!leads && successors_.size() == first) {
      heap_.SetState(node, State::kDeadEnd);
      return false;
    }
    const auto place = static_cast<uint32_t>(open_.size());
    heap_.SetState(node, State::kOpen);
    open_.push_back(node);
    places_.Insert(node, place);
    calls_.push_back({first, place, place});
    return leads;
  }

  bool ListSuccessors(uintptr_t node) {
    const bool is_object = heap_.At(node).kind == Kind::kObject;
    const Range range = is_object ? python_->ListReferents(node, successors_) : heap_.RangeOf(node);
    bool leads = !has_chunks_ && range.end > range.begin;
    const auto visit = [&](uintptr_t /*at*/, std::span<const uint64_t> words, size_t count) {
      for (size_t i = 0; i < count && !leads; ++i) {
        if (!finder_.MayPoint(words[i]) || range.Contains(words[i])) continue;
        const Pointee pointee = finder_.Find(words[i]);
        if (pointee.address == 0 || pointee.cell.state == State::kDeadEnd) continue;
        leads = pointee.cell.state == State::kAncestor;
        if (!leads) successors_.push_back(pointee.address);
      }
      return count;
    };
    is_whole_ &= finder_.Read(range, visit);
    return leads;
  }

  void Leave() {
    const Call call = calls_.back();
    calls_.pop_back();
    if (call.low == call.place) return Close(call.place, State::kDeadEnd);
    calls_.back().low = std::min(calls_.back().low, call.low);
  }

  // Successors that were not visited stay kUnvisited, so MarkAncestors starts from them later.
  void CloseAllAsAncestors() {
    Close(0, State::kAncestor);
    calls_.clear();
    successors_.clear();
  }

  void Close(size_t first, State state) {
    for (; open_.size() > first; open_.pop_back()) {
      heap_.SetState(open_.back(), state);
      places_.Erase(open_.back());
    }
  }

  HeapMap& heap_;
  const bool has_chunks_;
  PythonHeap* python_;
  PointerFinder& finder_;
  std::deque<Call> calls_;
  std::deque<uintptr_t> successors_;  // Not visited yet. Each open call owns a run of them.
  std::deque<uintptr_t> open_;
  WordMap<uint32_t> places_;
  bool is_whole_ = true;
};

}  // namespace

bool MarkAncestors(HeapMap& heap, bool has_chunks, PythonHeap* python, PointerFinder& finder) {
  AncestorMarker marker(heap, has_chunks, python, finder);
  for (const Kind kind : {Kind::kChunk, Kind::kObject})
    heap.ForEach(kind, State::kUnvisited, [&](uintptr_t node) { marker.MarkFrom(node); });
  return marker.is_whole();
}

}  // namespace vramtrace::heap
