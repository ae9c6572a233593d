// Where a local variable is at one instruction, from its DWARF location.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/common/format/graph.h"
#include "tracker/read/symbols/binary.h"
#include "tracker/read/symbols/die.h"

namespace vramtrace::symbols {

// A register, or a run of the frame, that has a part of a variable.
struct Place {
  uint8_t in_register = format::kNoRegister;
  int64_t offset = 0;  // From the canonical frame address.
  uint64_t size = 0;
  uint64_t variable_offset = 0;
  bool is_indirect = false;  // It has the variable's address, or a value that it is computed from.
};

struct Places {
  std::vector<Place> known;
  bool is_complete = false;  // No part of the variable is unaccounted for.
  bool is_unplaced = false;  // It is in the frame, at a distance from the CFA that is not constant.
};

class FrameGeometry {
 public:
  FrameGeometry(Binary& binary, const Die& function, uint64_t pc);

  Places Find(const Die& variable, uint64_t size) const;

 private:
  // The address that the operation pushes, from the CFA.
  std::optional<int64_t> AddressOf(const Dwarf_Op& operation) const;
  bool IsInFrame(const Dwarf_Op& operation) const;
  void AddPiece(Expression piece, Place place, Places& places) const;

  uint64_t pc_;
  std::optional<Binary::CfaRule> cfa_;
  std::optional<int64_t> frame_base_;
};

}  // namespace vramtrace::symbols
