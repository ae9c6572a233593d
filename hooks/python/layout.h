// Where each version of CPython keeps what its API does not give, or gives only with the GIL.
// The figures are offsetof() in its headers on x86-64. A field that a version lacks is 0.
#pragma once

#include <cstddef>

namespace vramtrace::python {

struct Layout {
  int minor;
  size_t ascii_text, compact_text;  // Where a string's characters start.
  struct {
    size_t size, frame, trace_function, trace_object;
    bool has_cframe;  // `frame` then leads to a _PyCFrame, which has the frame at `in_cframe`.
    size_t in_cframe;
  } thread;
  struct {
    size_t size, atexit;
  } interpreter;
  struct {
    size_t flags, file, name, qualified_name, argument_count, stack_size, instructions;
  } code;
  struct {
    size_t code, previous, instruction, function, globals, locals, frame_object, stack_top, owner,
        slots;
  } frame;
  size_t generator_frame;
};

// Null for a version that is not known.
const Layout* FindLayout(int minor);

}  // namespace vramtrace::python
