// Where CPython 3.10 to 3.14 keep what their API does not give, or gives only with the GIL. Offsets
// are in bytes, for a 64-bit build with the GIL. tests/integration/test_python_layout.py names the
// field behind each, and checks it against the interpreter's headers. layout_check.h checks
// the interpreter that runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vramtrace::python {

inline constexpr int kOldestMinor = 10;
inline constexpr int kNewestMinor = 14;

// The same in every version that has the field.
namespace offset {
inline constexpr size_t kLength = 16;             // Of a string, bytes, a list, a tuple or a dict.
inline constexpr size_t kIntegerDigitCount = 16;  // From 3.12, shifted left past three flags.
inline constexpr size_t kTypeName = 24;
inline constexpr size_t kStringState = 32;
inline constexpr size_t kBytesData = 32;
inline constexpr size_t kListItems = 24;
inline constexpr size_t kDictKeys = 32;
inline constexpr size_t kCellContents = 16;
inline constexpr size_t kExceptionArguments = 24;
inline constexpr size_t kTracebackNext = 16;
inline constexpr size_t kTracebackFrame = 24;
inline constexpr size_t kModuleDefMethods = 64;
inline constexpr size_t kContextVariableName = 16;
inline constexpr size_t kHamtNodePairs = 32;
inline constexpr size_t kSetLength = 24;
inline constexpr size_t kMethodFunction = 16;
inline constexpr size_t kPartialFunction = 16;  // functools.partial's, which no header has.
inline constexpr size_t kDequeMaxLength = 64;   // Nor this. It is -1 for no bound.
}  // namespace offset

inline constexpr uint8_t kFreeVariableKind = 0x80;  // In a code object's `slot_kinds`.
inline constexpr int8_t kExecutingFrameState = 0;
inline constexpr int8_t kClearedFrameState = 4;
inline constexpr uint8_t kFirstMarkerOwner = 3;    // From 3.12. See Frame::IsMarker.
inline constexpr uintptr_t kReferenceTagBits = 3;  // From 3.14, a frame's references have flags.
// The atexit state may be this far from `interpreter.atexit` in another patch release.
inline constexpr size_t kAtexitDrift = 256;

// What differs between versions. A field that a version lacks is 0. A size is how many bytes
// are scanned for pointers, which need not be the whole structure.
struct Layout {
  int minor;
  struct {
    size_t ascii_text, compact_text;
  } string;
  size_t tuple_items;
  struct {
    size_t traceback, context, cause;
  } exception;
  struct {
    size_t size, frame, trace_function, trace_object;
    bool has_cframe;  // `frame` then leads to a _PyCFrame, which has the frame at `in_cframe`.
    size_t in_cframe;
  } thread;
  struct {
    size_t size, atexit;
  } interpreter;
  struct {
    size_t frozen, is_collecting;  // From the youngest generation.
  } collector;
  struct {
    size_t flags, file, name, qualified_name, argument_count, stack_size, first_line, line_table,
        instructions;
    size_t slot_names, slot_kinds;
    size_t cell_names, free_names;  // In 3.10, whose `slot_names` lacks them.
  } code;
  // In 3.10 a frame is its own frame object. Later, the object points to it.
  struct {
    size_t code, previous, instruction, function, globals, locals, frame_object, stack_top,
        is_entry, owner, state, slots;
  } frame;
  struct {
    size_t back, frame;
  } frame_object;
  struct {
    size_t state, frame;
  } generator;
};

// `minor` must be a supported version.
constexpr Layout LayoutOf(int minor) {
  const auto of = [&](auto... by_version) {
    const int row[kNewestMinor - kOldestMinor + 1] = {by_version...};
    static_assert(sizeof...(by_version) == sizeof row / sizeof row[0]);
    return static_cast<size_t>(row[minor - kOldestMinor]);
  };
  Layout l = {minor};
  // clang-format off
  //                                 3.10    3.11    3.12    3.13    3.14
  l.string.ascii_text         = of(    48,     48,     40,     40,     40);
  l.string.compact_text       = of(    72,     72,     56,     56,     56);
  l.tuple_items               = of(    24,     24,     24,     24,     32);
  l.exception.traceback       = of(    32,     40,     40,     40,     40);
  l.exception.context         = of(    40,     48,     48,     48,     48);
  l.exception.cause           = of(    48,     56,     56,     56,     56);
  l.thread.size               = of(   280,    360,    288,    304,    304);
  l.thread.frame              = of(    24,     56,     56,     72,     72);
  l.thread.trace_function     = of(    64,     72,     72,     88,     88);
  l.thread.trace_object       = of(    80,     88,     88,    104,    104);
  l.thread.in_cframe          = of(     0,      8,      0,      0,      0);
  l.interpreter.size          = of(113528, 107752, 383552, 194968, 225808);
  l.interpreter.atexit        = of(  3488,   3536,   3928,  10696,  10784);
  l.collector.frozen          = of(    80,     80,     80,     80,     72);
  l.collector.is_collecting   = of(   176,    176,    176,    176,    168);
  l.code.flags                = of(    36,     48,     48,     48,     48);
  l.code.file                 = of(   104,    112,    112,    112,    112);
  l.code.name                 = of(   112,    120,    120,    120,    120);
  l.code.qualified_name       = of(   112,    128,    128,    128,    128);
  l.code.argument_count       = of(    16,     56,     52,     52,     52);
  l.code.stack_size           = of(    32,     68,     64,     64,     64);
  l.code.first_line           = of(    40,     72,     68,     68,     68);
  l.code.line_table           = of(   120,    136,    136,    136,    136);
  l.code.instructions         = of(     0,    184,    192,    200,    208);
  l.code.slot_names           = of(    72,     96,     96,     96,     96);
  l.code.slot_kinds           = of(     0,    104,    104,    104,    104);
  l.code.cell_names           = of(    88,      0,      0,      0,      0);
  l.code.free_names           = of(    80,      0,      0,      0,      0);
  l.frame.code                = of(    32,     32,      0,      0,      0);
  l.frame.previous            = of(    24,     48,      8,      8,      8);
  l.frame.instruction         = of(    96,     56,     56,     56,     56);
  l.frame.function            = of(     0,      0,     16,     16,     16);
  l.frame.globals             = of(    48,      8,     24,     24,     24);
  l.frame.locals              = of(    56,     24,     40,     40,     40);
  l.frame.frame_object        = of(     0,     40,     48,     48,     48);
  l.frame.stack_top           = of(     0,     64,     64,     64,     64);
  l.frame.is_entry            = of(     0,     68,      0,      0,      0);
  l.frame.owner               = of(     0,     69,     70,     70,     74);
  l.frame.state               = of(   108,      0,      0,      0,      0);
  l.frame.slots               = of(   352,     72,     72,     72,     80);
  l.frame_object.back         = of(    24,     16,     16,     16,     16);
  l.frame_object.frame        = of(     0,     24,     24,     24,     24);
  l.generator.state           = of(     0,     75,     67,     67,     67);
  l.generator.frame           = of(     0,     80,     72,     72,     72);
  // clang-format on
  l.thread.has_cframe = minor == 11 || minor == 12;
  return l;
}

}  // namespace vramtrace::python
