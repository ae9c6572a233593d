// The live tensors by address, at 32 bytes a slot.
#pragma once

#include <cstdint>
#include <optional>

#include "tracker/common/format/records.h"
#include "tracker/shim/runtime/word_map.h"

namespace vramtrace::recorder {

class TensorTable {
 public:
  // Returns false, and changes nothing, if the address is taken.
  bool Insert(const format::Block& block) {
    const uint64_t size = block.size << 16 | (block.is_mapped ? kIsMapped : 0);
    return tensors_.Insert(block.address,
                           {block.id << 16 | (block.stack & kLow), size | block.stack >> 16,
                            block.time << 16 | static_cast<uint16_t>(block.device)});
  }

  size_t size() const { return tensors_.size(); }

  std::optional<format::Block> Find(uintptr_t address) {
    const Packed* packed = tensors_.Find(address);
    return packed != nullptr ? std::optional(Unpack(address, *packed)) : std::nullopt;
  }

  std::optional<format::Block> Extract(uintptr_t address) {
    Packed packed;
    return tensors_.Extract(address, packed) ? std::optional(Unpack(address, packed))
                                             : std::nullopt;
  }

  template <class Visit>
  void ForEach(const Visit& visit) const {
    tensors_.ForEach(
        [&](uint64_t address, const Packed& packed) { visit(Unpack(address, packed)); });
  }

  template <class Visit>
  void ForEachSince(uint64_t id, const Visit& visit) const {
    tensors_.ForEachIf(
        [&](const Packed& packed) { return packed.id_and_stack >> 16 >= id; },
        [&](uint64_t address, const Packed& packed) { visit(Unpack(address, packed)); });
  }

  template <class Predicate>
  bool Any(const Predicate& matches) const {
    return tensors_.Any(
        [&](uint64_t address, const Packed& packed) { return matches(Unpack(address, packed)); });
  }

 private:
  static constexpr uint64_t kLow = 0xffff;
  static constexpr uint64_t kIsMapped = uint64_t{1} << 63;  // Above the size.

  // 47 bits hold 128 TiB, and 48 eight years of microseconds.
  struct Packed {
    uint64_t id_and_stack;
    uint64_t size_and_stack;
    uint64_t time_and_device;
  };

  static format::Block Unpack(uintptr_t address, const Packed& packed) {
    return {.id = packed.id_and_stack >> 16,
            .address = address,
            .size = (packed.size_and_stack & ~kIsMapped) >> 16,
            .time = packed.time_and_device >> 16,
            .device = static_cast<int16_t>(packed.time_and_device),
            .stack = static_cast<uint32_t>((packed.id_and_stack & kLow) |
                                           (packed.size_and_stack & kLow) << 16),
            .is_mapped = (packed.size_and_stack & kIsMapped) != 0};
  }

  WordMap<Packed> tensors_;
};

}  // namespace vramtrace::recorder
