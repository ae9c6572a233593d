// Steps of start-up that look up the real functions behind this folder's hooks. Those are called
// from signal handlers and between fork and exec, where the loader's lock may never be free again.
#pragma once

namespace vramtrace::process {

void ResolveNoReturnFunctions();
void ResolveSingleThreadFunctions();

}  // namespace vramtrace::process
