#pragma once

namespace vramtrace::snapshot {

// False where a copy of the process could harm the program.
bool IsSafeToCopy();

}  // namespace vramtrace::snapshot
