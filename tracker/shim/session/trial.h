// The program's side of a run by `vramtrace fit`. See common/format/trial.h.
#pragma once

#include "tracker/common/format/trial.h"

namespace vramtrace::session {

// Call inside Guarded() as a backward pass or a call of a model begins. In a trial it may wait, or
// end the process.
void PauseIfTrial(bool is_forward);

// Call once tracking has stopped. Nothing else would stop a trial then, short of its own end.
void EndIfTrial();

// In a trial, logs the host's room as a card's, so that no later trial outgrows it.
void NoteHostIfTrial();

// Calls format::KeepOldFile. If that fails, it ends the run, so that the file is not lost.
void KeepFileForTrial(int folder, const char* path, format::Loss loss);

}  // namespace vramtrace::session
