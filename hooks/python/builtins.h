// Reaches into the interpreter without running Python code. An import or an audit hook would: it
// could swallow a Ctrl-C, show up in a debugger, or let go of the GIL as Python exits.
// Each needs the GIL and a QuietScope.
#pragma once

#include <vector>

#include "hooks/python/api.h"

namespace vramtrace::python {

// A function of a built-in module that keeps no state in the module, whatever the program has put
// under that name. Returns a new reference, or null.
Object* BuiltinFunction(const char* module, const char* function);

// What gc.get_objects() lists, with no reference taken. Empty if the lists are not as expected.
std::vector<Object*> TrackedObjects();

// Whether a collection has begun. Its garbage is not among the tracked objects.
bool IsCollecting();

}  // namespace vramtrace::python
