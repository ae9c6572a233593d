// Python's half of the holder graph, read without collecting garbage or running Python code.
#pragma once

#include "tracker/snapshot/python_heap.h"

namespace vramtrace::python {

void WithHeap(const snapshot::PythonHeap::Work& work);

}  // namespace vramtrace::python
