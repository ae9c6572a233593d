// --fold FUNCTION: each call of that function is a fold.
#pragma once

namespace vramtrace::python {

// Call once the interpreter is up, with the GIL.
void WatchFoldFunction();

}  // namespace vramtrace::python
