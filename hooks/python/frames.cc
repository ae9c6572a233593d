#include "hooks/python/frames.h"

#include <algorithm>
#include <array>

#include "hooks/python/objects.h"

namespace vramtrace::python {
namespace {

constexpr size_t kSlotNames = 96;  // From 3.11. Before, the names were in three tuples:
constexpr std::array<size_t, 3> kSlotNamesIn310 = {72, 88, 80};
constexpr size_t kIsEntryIn311 = 68;
constexpr size_t kFrameInFrameObject = 24;
constexpr size_t kCellContents = 16;
constexpr int8_t kCleared = 4;
constexpr size_t kBytesText = 32;
constexpr uint8_t kFreeSlot = 0x80;

}  // namespace

std::string FunctionNameOf(const Object* code) {
  return TextOf(FieldOf(code, py.layout.code.qualified_name));
}

std::string FileOf(const Object* code) { return TextOf(FieldOf(code, py.layout.code.file)); }

bool HasFreeVariables(const Object* code) {
  if (py.layout.minor == 10) return !ItemsOf(FieldOf(code, kSlotNamesIn310[2])).empty();
  // They come last, and a bytes object beside the names has each slot's kind.
  const size_t count = ItemsOf(FieldOf(code, kSlotNames)).size();
  return count > 0 &&
         (FieldOf<uint8_t>(FieldOf(code, kSlotNames + 8), kBytesText + count - 1) & kFreeSlot) != 0;
}

std::vector<std::string> SlotNamesOf(const Object* code) {
  std::vector<std::string> names;
  const auto add = [&](size_t field) {
    for (const Object* name : ItemsOf(FieldOf(code, field))) names.push_back(TextOf(name));
  };
  if (py.layout.minor == 10) {
    std::for_each(kSlotNamesIn310.begin(), kSlotNamesIn310.end(), add);
  } else {
    add(kSlotNames);
  }
  return names;
}

Frame Frame::In(const Object* object) {
  if (object->type == py.PyFrame_Type) {
    return Frame(py.layout.minor == 10 ? AddressOf(object)
                                       : FieldOf<uintptr_t>(object, kFrameInFrameObject));
  }
  const bool is_resumable = object->type == py.PyGen_Type || object->type == py.PyCoro_Type ||
                            object->type == py.PyAsyncGen_Type;
  if (!is_resumable || py.layout.minor == 10) return Frame(0);
  // The byte before the frame's padding is its state. A cleared frame's fields dangle.
  const auto state = FieldOf<int8_t>(object, py.layout.generator_frame - 5);
  return Frame(state >= kCleared ? 0 : AddressOf(object) + py.layout.generator_frame);
}

uint32_t Frame::Offset() const {
  return py.layout.minor == 10 ? position() * 2
                               : position() - AddressOf(code()) - py.layout.code.instructions;
}

uint32_t Frame::Line() const {
  return std::max(py.PyCode_Addr2Line(code(), static_cast<int>(Offset())), 0);
}

bool Frame::IsEntry() const {
  if (py.layout.minor == 10) return true;
  if (py.layout.minor == 11) return Load<bool>(address_ + kIsEntryIn311);
  return IsMarker(Load(address_ + py.layout.frame.previous));
}

Object* Frame::FirstArgument() const {
  const size_t names = py.layout.minor == 10 ? kSlotNamesIn310[0] : kSlotNames;
  Object* first = ItemsOf(FieldOf(code(), names)).empty() ? nullptr : Slot(0);
  return first != nullptr && first->type == py.PyCell_Type ? FieldOf(first, kCellContents) : first;
}

}  // namespace vramtrace::python
