// A hash table with 64-bit keys, such as addresses. It uses open addressing, so a lookup takes one
// cache miss and an insertion no allocation. Key 0 marks an empty slot, so it is never found.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "tracker/shim/runtime/hash.h"

namespace vramtrace {

template <class Value>
class WordMap {
 public:
  size_t size() const { return size_; }

  Value* Find(uint64_t key) {
    Slot& slot = slots_[SlotOf(key)];
    return slot.key != 0 ? &slot.value : nullptr;
  }

  Value Get(uint64_t key, const Value& fallback) const {
    const Slot& slot = slots_[SlotOf(key)];
    return slot.key != 0 ? slot.value : fallback;
  }

  void Set(uint64_t key, const Value& value) {
    if (!Insert(key, value)) slots_[SlotOf(key)].value = value;
  }

  // Returns false, and changes nothing, if the key is there.
  bool Insert(uint64_t key, const Value& value) {
    if (size_ * 4 >= slots_.size() * 3) Grow();
    Slot& slot = slots_[SlotOf(key)];
    if (slot.key != 0) return false;
    slot = {key, value};
    size_ += key != 0 ? 1 : 0;
    return true;
  }

  void Erase(uint64_t key) {
    Value ignored;
    Extract(key, ignored);
  }

  // Returns false if the key is not there.
  bool Extract(uint64_t key, Value& value) {
    size_t hole = SlotOf(key);
    if (slots_[hole].key == 0) return false;
    value = slots_[hole].value;
    // Later keys move back into the hole if their search passes it, so that none is cut off.
    for (size_t at = Wrap(hole + 1); slots_[at].key != 0; at = Wrap(at + 1)) {
      if (Wrap(at - HomeOf(slots_[at].key)) < Wrap(at - hole)) continue;
      slots_[hole] = slots_[at];
      hole = at;
    }
    slots_[hole].key = 0;
    --size_;
    return true;
  }

  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (const Slot& slot : slots_) {
      if (slot.key != 0) visit(slot.key, slot.value);
    }
  }

  // ForEach for a test that few values pass. `test` also sees empty slots, since checking it first
  // keeps the branch predictable.
  template <class Test, class Visit>
  void ForEachIf(const Test& test, const Visit& visit) const {
    for (const Slot& slot : slots_) {
      if (test(slot.value) && slot.key != 0) [[unlikely]]
        visit(slot.key, slot.value);
    }
  }

  template <class Predicate>
  bool Any(const Predicate& matches) const {
    return std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) {
      return slot.key != 0 && matches(slot.key, slot.value);
    });
  }

 private:
  struct Slot {
    uint64_t key = 0;
    Value value = {};
  };

  size_t Wrap(size_t index) const { return index & (slots_.size() - 1); }
  size_t HomeOf(uint64_t key) const { return Wrap(key * kHashMultiplier >> 32); }

  size_t SlotOf(uint64_t key) const {
    size_t at = HomeOf(key);
    while (slots_[at].key != 0 && slots_[at].key != key) at = Wrap(at + 1);
    return at;
  }

  [[gnu::noinline]] void Grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.key != 0) slots_[SlotOf(slot.key)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  size_t size_ = 0;
};

}  // namespace vramtrace
