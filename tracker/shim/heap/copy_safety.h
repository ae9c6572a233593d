#pragma once

namespace vramtrace::heap {

// False where a copy of the process could harm the program.
bool IsSafeToCopy();

}  // namespace vramtrace::heap
