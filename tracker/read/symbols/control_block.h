// What the RTTI name of a libstdc++ control block says of the object that it owns.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace vramtrace::symbols {

struct ControlBlock {
  static constexpr uint64_t kCountsSize = 16;  // With the vtable pointer.

  enum class Kind : uint8_t {
    kInPlace,  // The object follows the counts.
    kPointer,  // A pointer to it follows them, after the deleter.
    kOther,    // An allocator of unknown size comes between.
  };

  // Empty if `name`, which is tidy, is not a control block's.
  static std::optional<ControlBlock> Parse(const std::string& name);

  // Whether the word at `offset` of a kPointer chunk of `size` bytes is the pointer to the object.
  bool IsPointerAt(uint64_t offset, uint64_t size) const;

  Kind kind = Kind::kOther;
  std::string object;
  std::optional<uint64_t> deleter_size;
};

}  // namespace vramtrace::symbols
