// Connects the shim to the interpreter, if the process has one.
#pragma once

namespace vramtrace::python {

// Call it once, at start-up, inside Guarded().
void Attach();

}  // namespace vramtrace::python
