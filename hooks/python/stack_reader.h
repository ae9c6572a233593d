// The Python half of each block's stack. Neither function takes the GIL.
#pragma once

#include "tracker/shim/stack/capture.h"

namespace vramtrace::python {

uint64_t HashStack();
stack::PythonStack DescribeStack();

}  // namespace vramtrace::python
