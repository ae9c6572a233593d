// In a run of `vramtrace fit`, sees each call of libc that would delete or overwrite a file, before
// it does. That covers the processes that the command cannot trace.
#include <fcntl.h>

#include "hooks/loader/prefix_hook.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/trial.h"

namespace vramtrace::process {
namespace {

using format::Loss;
using loader::Arguments;

bool IsTrial() { return GetSettings().trial_steps != 0; }

// The path is argument `kPath`. With `kIsAt`, the one before is the folder that it is relative to.
template <size_t kPath, bool kIsAt, Loss kLoss>
void KeepFile(const Arguments& arguments) {
  int folder = AT_FDCWD;
  if constexpr (kIsAt) folder = static_cast<int>(arguments[kPath - 1]);
  Guarded([&] {
    session::KeepFileForTrial(folder, reinterpret_cast<const char*>(arguments[kPath]), kLoss);
  });
}

template <size_t kPath>
void KeepIfTruncated(const Arguments& arguments) {
  if ((arguments[kPath + 1] & O_TRUNC) != 0)
    KeepFile<kPath, kPath != 0, Loss::kContents>(arguments);
}

// The old name is followed by the new one.
template <bool kIsAt>
void KeepRenamed(const Arguments& arguments) {
  KeepFile<kIsAt ? 1 : 0, kIsAt, Loss::kPlace>(arguments);
  KeepFile<kIsAt ? 3 : 1, kIsAt, Loss::kName>(arguments);
}

void KeepIfWritten(const Arguments& arguments) {
  const char* mode = reinterpret_cast<const char*>(arguments[1]);
  if (mode != nullptr && *mode == 'w') KeepFile<0, false, Loss::kContents>(arguments);
}

#define VRAMTRACE_BEFORE(name, ...) \
  VRAMTRACE_LIST_PREFIX_HOOK(before_##name, #name, __VA_ARGS__, IsTrial, true)

VRAMTRACE_BEFORE(open, KeepIfTruncated<0>);
VRAMTRACE_BEFORE(open64, KeepIfTruncated<0>);
VRAMTRACE_BEFORE(openat, KeepIfTruncated<1>);
VRAMTRACE_BEFORE(openat64, KeepIfTruncated<1>);
VRAMTRACE_BEFORE(fopen, KeepIfWritten);
VRAMTRACE_BEFORE(fopen64, KeepIfWritten);
VRAMTRACE_BEFORE(creat, KeepFile<0, false, Loss::kContents>);
VRAMTRACE_BEFORE(creat64, KeepFile<0, false, Loss::kContents>);
VRAMTRACE_BEFORE(truncate, KeepFile<0, false, Loss::kContents>);
VRAMTRACE_BEFORE(truncate64, KeepFile<0, false, Loss::kContents>);
VRAMTRACE_BEFORE(unlink, KeepFile<0, false, Loss::kName>);
VRAMTRACE_BEFORE(rmdir, KeepFile<0, false, Loss::kName>);
VRAMTRACE_BEFORE(remove, KeepFile<0, false, Loss::kName>);
VRAMTRACE_BEFORE(unlinkat, KeepFile<1, true, Loss::kName>);
VRAMTRACE_BEFORE(rename, KeepRenamed<false>);
VRAMTRACE_BEFORE(renameat, KeepRenamed<true>);
VRAMTRACE_BEFORE(renameat2, KeepRenamed<true>);

}  // namespace
}  // namespace vramtrace::process
