#include "tracker/shim/heap/copy_watchdog.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace vramtrace::heap {
namespace {

using namespace std::chrono_literals;
using Duration = CopyWatchdog::Duration;

// The sum of the intervals until it gives up, or an hour. It is told of them, and none passes.
Duration Patience(pid_t program, bool is_waiting) {
  const HostMemory unlimited("/nowhere");
  CopyWatchdog watchdog(unlimited, program);
  Duration time{};
  for (; time < 1h && watchdog.Check() == CopyWatchdog::Verdict::kGoOn;
       time += watchdog.interval()) {
    if (is_waiting) watchdog.NoteWaiting();
  }
  return time;
}

TEST(CopyWatchdog, EndsACopyThatDoesNoWork) { EXPECT_LT(Patience(getpid(), false), 11s); }

TEST(CopyWatchdog, LetsOneWaitForAnother) { EXPECT_EQ(Patience(getpid(), true), 1h); }

TEST(CopyWatchdog, EndsOneWhoseProgramHasGone) { EXPECT_LT(Patience(-1, true), 21s); }

}  // namespace
}  // namespace vramtrace::heap
