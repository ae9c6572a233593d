// Builds values on a stack with marks, as pickle's machine does. JSON is built in the same way.
#pragma once

#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tracker/read/torch_snapshot/limits.h"
#include "tracker/read/torch_snapshot/value.h"

namespace vramtrace::torch_snapshot {

// The stack is not as an operation needs it. The parser adds where that was.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Past a limit, it throws a Refusal.
class Builder {
 public:
  Builder();

  Value Integer(uint64_t number);
  Value Number(double number);
  Value Text(std::string_view text);

  void Push(Value value) {
    if (stack_.size() == stack_.capacity()) Grow();
    stack_.push_back(value);
  }
  Value Top() const { return stack_[Last(1)]; }
  size_t size() const { return stack_.size(); }
  void Mark();

  // Each gives the place where some items at the top begin, for one of the calls below.
  size_t Last(size_t count) const;
  size_t TakeMark();

  // Each takes the items from `begin` on off the stack. The first two put them in the list or the
  // dict beneath them, and the last in a new one.
  void Append(size_t begin, bool is_cut = false);
  void SetItems(size_t begin, bool is_cut = false);
  void Drop(size_t begin);
  void Collect(Value::Kind kind, size_t begin);

  // For a file that ends early: closes what is open, and returns the outermost value.
  Value Unwind();

  // Counts memory that the parser keeps.
  void Charge(size_t bytes);
  // How many items have been put in lists and dicts, which is the most that a reader can meet
  // unless it visits some twice.
  uint64_t items() const { return items_; }

 private:
  using Node = Value::Node;

  void Grow();
  void* Allocate(size_t bytes);
  Value& Beneath(size_t begin, Value::Kind kind);
  uint16_t DepthWith(Value container, std::span<const Value> items) const;
  Value Store(Value::Kind kind, const Node& node, std::span<const Value> values, bool is_shared);
  void CloseUnmarkedList(size_t begin);
  void CloseCutDict(size_t begin);

  std::pmr::monotonic_buffer_resource arena_;
  absl::flat_hash_map<std::string_view, const Value::Text*> texts_;
  absl::flat_hash_map<uint64_t, const Node*> shared_;  // By hash. Of two with one, the first.
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  uint64_t charged_ = 0;
  uint64_t items_ = 0;
};

}  // namespace vramtrace::torch_snapshot
