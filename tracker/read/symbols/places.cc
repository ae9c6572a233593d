#include "tracker/read/symbols/places.h"

namespace vramtrace::symbols {
namespace {

constexpr int kRbp = 6;
constexpr int kRsp = 7;
constexpr uint64_t kRegisterSize = 8;

// The register that the operation names as the place of a value.
std::optional<int> RegisterOf(const Dwarf_Op& operation) {
  if (operation.atom == DW_OP_regx) return operation.number;
  if (operation.atom < DW_OP_reg0 || operation.atom > DW_OP_reg31) return {};
  return operation.atom - DW_OP_reg0;
}

// The register that the operation adds its number to.
std::optional<int> BaseOf(const Dwarf_Op& operation) {
  if (operation.atom < DW_OP_breg0 || operation.atom > DW_OP_breg31) return {};
  return operation.atom - DW_OP_breg0;
}

}  // namespace

FrameGeometry::FrameGeometry(Binary& binary, const Die& function, uint64_t pc)
    : pc_(pc), cfa_(binary.CfaRuleAt(pc)) {
  const Expression base = function.ExpressionAt(DW_AT_frame_base, pc);
  if (base.size() != 1) return;
  if (base[0].atom == DW_OP_call_frame_cfa) {
    frame_base_ = 0;
  } else if (cfa_ && RegisterOf(base[0]) == cfa_->base) {
    frame_base_ = -cfa_->offset;
  } else {
    frame_base_ = AddressOf(base[0]);
  }
}

std::optional<int64_t> FrameGeometry::AddressOf(const Dwarf_Op& operation) const {
  const auto distance = static_cast<int64_t>(operation.number);
  if (operation.atom == DW_OP_fbreg && frame_base_) return *frame_base_ + distance;
  if (cfa_ && BaseOf(operation) == cfa_->base) return distance - cfa_->offset;
  return {};
}

// rbp is an ordinary register in a function whose CFA is found from rsp.
bool FrameGeometry::IsInFrame(const Dwarf_Op& operation) const {
  return operation.atom == DW_OP_fbreg || BaseOf(operation) == kRsp ||
         (BaseOf(operation) == kRbp && !(cfa_ && cfa_->base == kRsp));
}

void FrameGeometry::AddPiece(Expression piece, Place place, Places& places) const {
  if (piece.empty()) {
    places.is_complete = false;
    return;
  }
  const bool is_value = piece.back().atom == DW_OP_stack_value;
  for (size_t i = 0; i < piece.size(); ++i) {
    const Dwarf_Op& operation = piece[i];
    Place part = place;
    if (const auto number = RegisterOf(operation)) {
      part.in_register = *number;
    } else if (IsInFrame(operation)) {
      const bool is_read = i + 1 < piece.size() && piece[i + 1].atom == DW_OP_deref;
      if (is_value && !is_read) continue;  // The address of something else in the frame.
      const std::optional<int64_t> address = AddressOf(operation);
      places.is_unplaced |= !address;
      if (!address) continue;
      part.offset = *address;
      part.is_indirect = piece.size() != (is_value ? 3 : 1);
    } else if (const auto base = BaseOf(operation)) {
      part.in_register = *base;
      part.is_indirect = !is_value || piece.size() != 2 || operation.number != 0;
    } else {
      continue;
    }
    if (part.is_indirect) part.size = kRegisterSize;
    places.known.push_back(part);
  }
}

Places FrameGeometry::Find(const Die& variable, uint64_t size) const {
  Places places = {.is_complete = true};
  if (variable.Has(DW_AT_const_value)) return places;
  const Expression location = variable.ExpressionAt(DW_AT_location, pc_);
  size_t begin = 0;
  uint64_t covered = 0;
  for (size_t i = 0; i < location.size(); ++i) {
    if (location[i].atom != DW_OP_piece && location[i].atom != DW_OP_bit_piece) continue;
    const uint64_t bytes = location[i].number / (location[i].atom == DW_OP_piece ? 1 : 8);
    AddPiece(location.subspan(begin, i - begin), {.size = bytes, .variable_offset = covered},
             places);
    covered += bytes;
    begin = i + 1;
  }
  if (begin == 0) {
    AddPiece(location, {.size = size}, places);
  } else if (covered < size) {
    places.is_complete = false;
  }
  return places;
}

}  // namespace vramtrace::symbols
