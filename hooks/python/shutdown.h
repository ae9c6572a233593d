// As Python exits, it frees the frames of daemon threads that still run, and then its own state.
// Asking it whether that has begun is not enough: it may begin right after the answer.
#pragma once

namespace vramtrace::python {

// The exit writes to every object, so a copy that is still searching comes to hold them all twice.
// This is whether they are few enough, and the host has room. It needs the GIL and Guarded().
bool MayExitBesideCopy();

// Makes Python look finalising to every other thread, and waits for those that have already asked.
// Call it from an exit callback, with the GIL, and outside Guarded().
void CloseToOtherThreads();

}  // namespace vramtrace::python
