// The plain data in a pickle or in JSON, as far as a snapshot's reader has a use for it.
//
// A value never changes: adding to a list or a dict makes another. So no value can contain itself,
// and equal ones can be stored once. That is what keeps a gigabyte of repeated stacks small.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace vramtrace::torch_snapshot {

// A dict keeps only these keys.
// clang-format off
#define VRAMTRACE_PYTORCH_KEYS(KEY) \
  KEY(segments) KEY(device_traces) KEY(host_segments) KEY(host_traces) KEY(allocator_settings) \
  KEY(external_annotations) KEY(device) KEY(address) KEY(total_size) KEY(allocated_size) \
  KEY(stream) KEY(segment_type) KEY(segment_pool_id) KEY(pool_id) KEY(is_expandable) \
  KEY(expandable_segment_size) KEY(blocks) KEY(size) KEY(requested_size) KEY(state) KEY(history) \
  KEY(real_size) KEY(allocated) KEY(active) KEY(action) KEY(addr) KEY(device_free) KEY(time_us) \
  KEY(category) KEY(frames) KEY(filename) KEY(line) KEY(name) KEY(stage) \
  KEY(PYTORCH_CUDA_ALLOC_CONF) KEY(trace_alloc_overflowed) KEY(vramtrace_devices)
// clang-format on

#define VRAMTRACE_KEY(name) name,
enum class Key : uint8_t { kOther, VRAMTRACE_PYTORCH_KEYS(VRAMTRACE_KEY) kCount };
#undef VRAMTRACE_KEY
#define VRAMTRACE_KEY(name) #name,
inline constexpr std::array<const char*, static_cast<size_t>(Key::kCount)> kKeyNames = {
    "", VRAMTRACE_PYTORCH_KEYS(VRAMTRACE_KEY)};
#undef VRAMTRACE_KEY

// One word. It lasts as long as the Builder that made it.
class Value {
 public:
  // Booleans and whole floats are integers, and tuples are lists.
  enum Kind : uint8_t { kNone, kOther, kInteger, kWideInteger, kText, kList, kDict };

  Value() = default;
  explicit Value(Kind kind) : bits_(kind) {}  // None, something else, or an empty list or dict.

  Kind kind() const { return static_cast<Kind>(bits_ & kKindMask); }
  bool is_none() const { return kind() == kNone; }
  bool is_container() const { return kind() >= kList; }
  // The file ended inside this list or dict.
  bool is_cut() const { return node() != nullptr && node()->is_cut; }

  // Signed and unsigned alike, modulo 2^64.
  std::optional<uint64_t> integer() const {
    if (kind() == kInteger) return static_cast<int64_t>(bits_) >> kKindBits;
    return kind() == kWideInteger ? std::optional(*As<uint64_t>()) : std::nullopt;
  }

  // Each of these takes a value of another kind for an empty one.
  std::string_view text() const { return kind() == kText ? As<Text>()->text : ""; }
  size_t size() const { return kind() == kList && node() != nullptr ? node()->size_or_keys : 0; }
  Value operator[](Key key) const {
    const uint64_t keys = kind() == kDict && node() != nullptr ? node()->size_or_keys : 0;
    const uint64_t bit = uint64_t{1} << static_cast<int>(key);
    return (keys & bit) != 0 ? node()->values()[std::popcount(keys & (bit - 1))] : Value();
  }
  // Takes time in proportion to size().
  template <class Visit>
  void ForEach(const Visit& visit) const {
    std::vector<const Node*> parts;
    for (const Node* part = kind() == kList ? node() : nullptr; part != nullptr;
         part = part->earlier()) {
      parts.push_back(part);
    }
    for (size_t i = parts.size(); i-- > 0;) {
      for (const Value item : parts[i]->values().subspan(1)) visit(item);
    }
  }

  // Equal for the same string, the same frame, and lists of the same items.
  uint64_t identity() const { return bits_; }

 private:
  friend class Builder;
  static constexpr int kKindBits = 3;
  static constexpr uint64_t kKindMask = (1 << kKindBits) - 1;

  struct Text {
    std::string_view text;
    Key key = Key::kOther;
  };

  // Its values follow it. A list's first is the list that it continues.
  struct Node {
    uint64_t size_or_keys = 0;  // A list's whole length, or a bit for each key of a dict.
    uint32_t count = 0;
    uint16_t depth = 0;
    uint16_t is_cut = 0;

    std::span<const Value> values() const {
      return {reinterpret_cast<const Value*>(this + 1), count};
    }
    const Node* earlier() const { return values().front().node(); }
  };

  Value(Kind kind, const void* data) : bits_(reinterpret_cast<uint64_t>(data) | kind) {}

  template <class T>
  const T* As() const {
    return reinterpret_cast<const T*>(bits_ & ~kKindMask);
  }
  const Node* node() const { return is_container() ? As<Node>() : nullptr; }

  uint64_t bits_ = kNone;
};

}  // namespace vramtrace::torch_snapshot
