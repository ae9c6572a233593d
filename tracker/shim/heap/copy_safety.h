// Whether a snapshot may be taken in a copy of the process. See docs/design.md for each hazard.
#pragma once

namespace vramtrace::heap {

// A step of start-up, so that filters that the program adds can be told from its container's.
void NoteSeccompFiltersAtStart();

// False where a copy of the process could harm the program.
bool IsSafeToCopy();

}  // namespace vramtrace::heap
