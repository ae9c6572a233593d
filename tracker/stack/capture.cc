#include "tracker/stack/capture.h"

#include "tracker/stack/unwind.h"

namespace vramtrace::stack {

void Capture(RawStack& stack) {
  stack.depth = Unwind(stack.return_addresses);
  // Two chains, so that their multiplications overlap.
  uint64_t even = origin;
  uint64_t odd = python_reader.hash != nullptr ? python_reader.hash() : 0;
  size_t i = 0;
  for (; i + 1 < stack.depth; i += 2) {
    even = Mix(even, stack.return_addresses[i]);
    odd = Mix(odd, stack.return_addresses[i + 1]);
  }
  if (i < stack.depth) even = Mix(even, stack.return_addresses[i]);
  stack.hash = Mix(Mix(even, stack.depth), odd);
}

DescribedStack Describe() {
  DescribedStack described{CurrentModules()};
  if (python_reader.describe != nullptr) described.python = python_reader.describe();
  return described;
}

}  // namespace vramtrace::stack
