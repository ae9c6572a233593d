// Python's half of the holder graph, read without collecting garbage or running Python code.
#pragma once

#include "tracker/shim/heap/python_heap.h"

namespace vramtrace::python {

void WithHeap(const heap::PythonHeap::Work& work);

}  // namespace vramtrace::python
