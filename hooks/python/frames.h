// The interpreter's frames. A thread may read its own without the GIL, since only it changes them.
#pragma once

#include <string>
#include <vector>

#include "hooks/python/api.h"

namespace vramtrace::python {

inline constexpr int kHasVarArgs = 0x4 | 0x8;             // *args or **kwargs.
inline constexpr int kIsResumable = 0x20 | 0x80 | 0x200;  // A generator or a coroutine.

inline int FlagsOf(const Object* code) { return FieldOf<int>(code, py.layout.code.flags); }
std::string FunctionNameOf(const Object* code);
std::string FileOf(const Object* code);
bool HasFreeVariables(const Object* code);

// The names of a code's slots: its arguments, other locals, cells, and then free variables.
std::vector<std::string> SlotNamesOf(const Object* code);

class Frame {
 public:
  explicit Frame(uintptr_t address) : address_(address) { SkipMarkers(); }

  static Frame InnermostOf(const Thread* thread) {
    const auto& layout = py.layout.thread;
    const auto frame = FieldOf<uintptr_t>(thread, layout.frame);
    return Frame(layout.has_cframe && frame != 0 ? Load(frame + layout.in_cframe) : frame);
  }

  // The frame of a frame object, or of a generator or coroutine from 3.11. Else a null one.
  static Frame In(const Object* object);

  // The values of a running generator's or coroutine's slots, from 3.11. Else none.
  static std::vector<Object*> SlotsIfRunning(const Object* object);

  explicit operator bool() const { return address_ != 0; }
  uintptr_t address() const { return address_; }
  Frame Caller() const { return Frame(Load(address_ + py.layout.frame.previous)); }

  Object* code() const { return Reference(py.layout.frame.code); }
  Object* Slot(size_t index) const { return Reference(py.layout.frame.slots + index * 8); }

  Object* Reference(size_t offset) const {
    return reinterpret_cast<Object*>(Load(address_ + offset) & ~kReferenceTagBits);
  }

  // With the code, it identifies the instruction.
  uintptr_t position() const {
    const uintptr_t field = address_ + py.layout.frame.instruction;
    return py.layout.minor == 10 ? Load<uint32_t>(field) : Load(field);
  }

  uint32_t Offset() const;  // Of the instruction, in bytes.
  uint32_t Line() const;

  // Whether a native call of the interpreter's loop began with this frame.
  bool IsEntry() const;

  // The value of its first slot, which is `self` in a method, or null.
  Object* FirstArgument() const;

 private:
  // From 3.12, each native call of the loop puts a marker with no code of its own in the chain.
  static bool IsMarker(uintptr_t frame) {
    return frame != 0 && py.layout.minor >= 12 &&
           Load<uint8_t>(frame + py.layout.frame.owner) >= kFirstMarkerOwner;
  }
  // From 3.13, a call of a class may put one under __init__ whose other fields are never set.
  static bool IsTrampoline(uintptr_t frame) {
    return frame != 0 && py.layout.minor >= 13 &&
           (Load(frame + py.layout.frame.function) & ~kReferenceTagBits) ==
               AddressOf(py._Py_NoneStruct);
  }
  void SkipMarkers() {
    while (IsMarker(address_) || IsTrampoline(address_))
      address_ = Load(address_ + py.layout.frame.previous);
  }

  uintptr_t address_;
};

}  // namespace vramtrace::python
