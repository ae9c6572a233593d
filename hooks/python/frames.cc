#include "hooks/python/frames.h"

#include <algorithm>

#include "hooks/python/objects.h"

namespace vramtrace::python {

std::string FunctionNameOf(const Object* code) {
  return TextOf(FieldOf(code, py.layout.code.qualified_name));
}

std::string FileOf(const Object* code) { return TextOf(FieldOf(code, py.layout.code.file)); }

bool HasFreeVariables(const Object* code) {
  if (py.layout.minor == 10) return !ItemsOf(FieldOf(code, py.layout.code.free_names)).empty();
  // They come last, and a bytes object beside the names has each slot's kind.
  const size_t count = ItemsOf(FieldOf(code, py.layout.code.slot_names)).size();
  return count > 0 && (FieldOf<uint8_t>(FieldOf(code, py.layout.code.slot_kinds),
                                        offset::kBytesData + count - 1) &
                       kFreeVariableKind) != 0;
}

std::vector<std::string> SlotNamesOf(const Object* code) {
  std::vector<std::string> names;
  const auto add = [&](size_t field) {
    for (const Object* name : ItemsOf(FieldOf(code, field))) names.push_back(TextOf(name));
  };
  add(py.layout.code.slot_names);
  if (py.layout.minor == 10) {
    add(py.layout.code.cell_names);
    add(py.layout.code.free_names);
  }
  return names;
}

Frame Frame::In(const Object* object) {
  if (object->type == py.PyFrame_Type) {
    return Frame(py.layout.minor == 10 ? AddressOf(object)
                                       : FieldOf<uintptr_t>(object, py.layout.frame_object.frame));
  }
  const bool is_resumable = object->type == py.PyGen_Type || object->type == py.PyCoro_Type ||
                            object->type == py.PyAsyncGen_Type;
  if (!is_resumable || py.layout.minor == 10) return Frame(0);
  // A cleared frame's fields dangle.
  const auto state = FieldOf<int8_t>(object, py.layout.generator.state);
  return Frame(state >= kClearedFrameState ? 0 : AddressOf(object) + py.layout.generator.frame);
}

std::vector<Object*> Frame::SlotsIfRunning(const Object* object) {
  const Frame frame = object->type != py.PyFrame_Type ? In(object) : Frame(0);
  if (!frame || FieldOf<int8_t>(object, py.layout.generator.state) != kExecutingFrameState)
    return {};
  std::vector<Object*> slots(ItemsOf(FieldOf(frame.code(), py.layout.code.slot_names)).size());
  for (size_t i = 0; i < slots.size(); ++i) slots[i] = frame.Slot(i);
  return slots;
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
  if (py.layout.minor == 11) return Load<bool>(address_ + py.layout.frame.is_entry);
  return IsMarker(Load(address_ + py.layout.frame.previous));
}

Object* Frame::FirstArgument() const {
  Object* first = ItemsOf(FieldOf(code(), py.layout.code.slot_names)).empty() ? nullptr : Slot(0);
  return first != nullptr && first->type == py.PyCell_Type ? FieldOf(first, offset::kCellContents)
                                                           : first;
}

}  // namespace vramtrace::python
