#include "tracker/read/torch_snapshot/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"

namespace vramtrace::torch_snapshot {
namespace {

constexpr size_t kTableEntry = 48;  // With the slack of a hash table.

constexpr uint64_t Bit(Key key) { return uint64_t{1} << static_cast<int>(key); }
static_assert(static_cast<int>(Key::kCount) <= 64);

[[noreturn]] void RefuseDepth() {
  throw Refusal(absl::StrCat("is nested deeper than the limit of ", kMostDepth, " levels"));
}

[[noreturn]] void RefuseLength() {
  throw Refusal(absl::StrCat("has a list longer than the limit of ", kMostItems, " items"));
}

}  // namespace

Builder::Builder() {
  for (size_t key = 1; key < kKeyNames.size(); ++key) {
    texts_[kKeyNames[key]] =
        new (Allocate(sizeof(Value::Text))) Value::Text{kKeyNames[key], static_cast<Key>(key)};
  }
}

void Builder::Charge(size_t bytes) {
  charged_ += bytes;
  if (charged_ > kMostMemory)
    throw Refusal(
        absl::StrCat("takes more than the limit of ", FormatSize(kMostMemory), " to read"));
}

void* Builder::Allocate(size_t bytes) {
  Charge(bytes);
  return arena_.allocate(bytes, alignof(Node));
}

void Builder::Grow() {
  if (stack_.size() >= kMostItems) RefuseLength();
  if (marks_.empty() && stack_.size() > kMostLoose) {
    throw Refusal(absl::StrCat("has more than the limit of ", kMostLoose,
                               " values that belong to no list or dict"));
  }
  stack_.reserve(std::clamp<size_t>(stack_.size() * 4, 256, kMostItems));
}

Value Builder::Integer(uint64_t number) {
  Value value;
  value.bits_ = number << Value::kKindBits | Value::kInteger;
  if (value.integer() == number) return value;
  return {Value::kWideInteger, new (Allocate(sizeof number)) uint64_t(number)};
}

Value Builder::Number(double number) {
  if (!(number >= -0x1p63 && number < 0x1p64) || number != std::floor(number))
    return Value(Value::kOther);
  return Integer(number < 0 ? static_cast<uint64_t>(static_cast<int64_t>(number))
                            : static_cast<uint64_t>(number));
}

Value Builder::Text(std::string_view text) {
  if (text.size() > kLongestText) {
    size_t size = kLongestText;
    while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
    text = text.substr(0, size);
  }
  if (const auto found = texts_.find(text); found != texts_.end())
    return {Value::kText, found->second};
  Charge(kTableEntry);
  auto* const bytes = static_cast<char*>(Allocate(sizeof(Value::Text) + text.size()));
  char* const copy = bytes + sizeof(Value::Text);
  std::copy(text.begin(), text.end(), copy);
  const auto* const kept = new (bytes) Value::Text{{copy, text.size()}};
  texts_[kept->text] = kept;
  return {Value::kText, kept};
}

void Builder::Mark() {
  if (marks_.size() == kMostDepth) RefuseDepth();
  marks_.push_back(stack_.size());
}

size_t Builder::Last(size_t count) const {
  if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count)
    throw Malformed("has too few values to work on");
  return stack_.size() - count;
}

size_t Builder::TakeMark() {
  if (marks_.empty()) throw Malformed("has no MARK before it");
  const size_t begin = marks_.back();
  marks_.pop_back();
  return begin;
}

Value& Builder::Beneath(size_t begin, Value::Kind kind) {
  if (begin == (marks_.empty() ? 0 : marks_.back()) || stack_[begin - 1].kind() != kind)
    throw Malformed(kind == Value::kList ? "has no list to add to" : "has no dict to add to");
  return stack_[begin - 1];
}

uint16_t Builder::DepthWith(Value container, std::span<const Value> items) const {
  uint16_t depth = container.node() != nullptr ? container.node()->depth : 1;
  for (const Value item : items) {
    if (item.node() != nullptr) depth = std::max<uint16_t>(depth, item.node()->depth + 1);
  }
  if (depth > kMostDepth) RefuseDepth();
  return depth;
}

Value Builder::Store(Value::Kind kind, const Node& node, std::span<const Value> values,
                     bool is_shared) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  const Node** entry = nullptr;
  if (is_shared) {
    entry = &shared_[absl::Hash<std::string_view>()(bytes) ^ node.size_or_keys];
    if (*entry != nullptr && std::memcmp(*entry, &node, sizeof node) == 0 &&
        std::memcmp(*entry + 1, bytes.data(), bytes.size()) == 0)
      return {kind, *entry};
    Charge(kTableEntry);
  }
  Node* const stored = new (Allocate(sizeof node + bytes.size())) Node(node);
  std::uninitialized_copy(values.begin(), values.end(), reinterpret_cast<Value*>(stored + 1));
  if (entry != nullptr && *entry == nullptr) *entry = stored;
  return {kind, stored};
}

void Builder::Append(size_t begin, bool is_cut) {
  Value& list = Beneath(begin, Value::kList);
  const std::span<const Value> values = std::span(stack_).subspan(begin - 1);
  const std::span<const Value> items = values.subspan(1);
  if (items.empty() && !is_cut) return;
  const Node node{list.size() + items.size(), static_cast<uint32_t>(values.size()),
                  DepthWith(list, items), is_cut};
  if (node.size_or_keys > kMostItems) RefuseLength();
  items_ += items.size();
  list = Store(Value::kList, node, values, true);
  Drop(begin);
}

void Builder::SetItems(size_t begin, bool is_cut) {
  Value& dict = Beneath(begin, Value::kDict);
  const std::span<const Value> items = std::span(stack_).subspan(begin);
  if (items.size() % 2 != 0) throw Malformed("has a key without a value");
  Node node{dict.node() != nullptr ? dict.node()->size_or_keys : 0, 0, DepthWith(dict, items),
            is_cut};
  std::array<Value, kKeyNames.size()> values;
  for (uint64_t keys = node.size_or_keys; keys != 0; keys &= keys - 1)
    values[std::countr_zero(keys)] = dict[static_cast<Key>(std::countr_zero(keys))];
  for (size_t i = 0; i < items.size(); i += 2) {
    const Key key = items[i].kind() == Value::kText ? items[i].As<Value::Text>()->key : Key::kOther;
    values[static_cast<size_t>(key)] = items[i + 1];
    node.size_or_keys |= Bit(key);
  }
  node.size_or_keys &= ~Bit(Key::kOther);
  for (uint64_t keys = node.size_or_keys; keys != 0; keys &= keys - 1)
    values[node.count++] = values[std::countr_zero(keys)];
  items_ += items.size();
  // Frames recur, and JSON and old versions spell each out again. Other dicts are all different.
  const bool is_frame = (node.size_or_keys & Bit(Key::filename)) != 0;
  dict = Store(Value::kDict, node, std::span(values).first(node.count), is_frame);
  Drop(begin);
}

void Builder::Drop(size_t begin) {
  stack_.erase(stack_.begin() + static_cast<ptrdiff_t>(begin), stack_.end());
}

void Builder::Collect(Value::Kind kind, size_t begin) {
  Push(Value(kind));
  std::rotate(stack_.begin() + static_cast<ptrdiff_t>(begin), stack_.end() - 1, stack_.end());
  kind == Value::kList ? Append(begin + 1) : SetItems(begin + 1);
}

// Pickle adds a lone item with no mark, and protocol 0 adds all so. Nothing then says that the item
// is whole, or that the list had no more to come.
void Builder::CloseUnmarkedList(size_t begin) {
  const bool has_list = begin < stack_.size() && stack_[begin].kind() == Value::kList;
  Drop(has_list ? begin + 1 : begin);
  if (has_list) Append(begin + 1, true);
  Append(begin, true);
}

void Builder::CloseCutDict(size_t begin) {
  size_t end = begin;
  while (end + 1 < stack_.size() && stack_[end].kind() == Value::kText) end += 2;
  const bool has_next_key = end < stack_.size() && stack_[end].kind() == Value::kText;
  if (end > begin && !has_next_key && stack_[end - 1].kind() == Value::kList)
    CloseUnmarkedList(end);
  Drop(end);
  SetItems(begin, true);
}

Value Builder::Unwind() {
  for (bool is_last = false; !is_last && !stack_.empty();) {
    is_last = marks_.empty();
    const size_t begin = is_last ? 1 : TakeMark();
    const bool has_container = begin > (marks_.empty() ? 0 : marks_.back());
    const Value::Kind kind = has_container ? stack_[begin - 1].kind() : Value::kNone;
    if (kind == Value::kList && is_last) {
      CloseUnmarkedList(begin);
    } else if (kind == Value::kList) {
      // Only a container that has been filled is known to be an item, and not part of one.
      while (stack_.size() > begin && stack_.back().node() == nullptr) stack_.pop_back();
      Append(begin, true);
    } else if (kind == Value::kDict) {
      CloseCutDict(begin);
    } else {
      Drop(begin);
    }
  }
  return stack_.empty() ? Value() : stack_.front();
}

}  // namespace vramtrace::torch_snapshot
