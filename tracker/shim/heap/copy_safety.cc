#include "tracker/shim/heap/copy_safety.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace::heap {
namespace {

std::string SeccompFilters() {
  if (prctl(PR_GET_SECCOMP) <= 0) return "";
  const std::string status = ReadProcFile("/proc/thread-self/status");
  const size_t line = std::min(status.find("Seccomp"), status.size());
  return status.substr(line, status.find("\nSpec", line) - line);
}

constinit const std::string* filters_at_start = nullptr;

// Before Linux 5.12, a page that a device has pinned is shared with the copy like any other. The
// program's next write then moves it away from the device.
bool CopiesPinnedPages() {
  utsname system{};
  uname(&system);
  return strverscmp(system.release, "5.12") >= 0;
}

// After unshare(CLONE_NEWPID), the next child is the new namespace's init, and ends it as it exits.
bool WouldChangePidNamespace() {
  struct stat now {};
  struct stat next {};
  return stat("/proc/thread-self/ns/pid", &now) == 0 &&
         (stat("/proc/thread-self/ns/pid_for_children", &next) == 0
              ? now.st_ino != next.st_ino
              : lstat("/proc/thread-self/ns/pid_for_children", &next) == 0);
}

}  // namespace

void NoteSeccompFiltersAtStart() { filters_at_start = new std::string(SeccompFilters()); }

// A container's seccomp filter lets programs start. One that the program has added may kill it for
// a clone. Under strict overcommit, the copy's share could make the program's allocations fail.
bool IsSafeToCopy() {
  return CopiesPinnedPages() && filters_at_start != nullptr &&
         *filters_at_start == SeccompFilters() &&
         !ReadProcFile("/proc/sys/vm/overcommit_memory").starts_with('2') &&
         !WouldChangePidNamespace();
}

}  // namespace vramtrace::heap
