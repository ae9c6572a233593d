// --fold FUNCTION: each call of that function is a fold.
#pragma once

#include "hooks/python/api.h"

namespace vramtrace::python {

// Call once the interpreter is up, with the GIL.
void WatchFoldFunction();

// For a decorator that is about to return `result`, or to raise if that is null: ends the fold as
// that of --fold would end. `exception` was being handled as the fold began.
void EndFoldAfterReturn(uint32_t fold, const Object* result, const Object* exception);

// Ends now the fold that this thread has returned from, if it has not ended yet.
void EndReturnedFold();

}  // namespace vramtrace::python
