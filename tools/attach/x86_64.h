// All that entering a process assumes of x86-64: its system calls, and the stub.
//
// The stub is run by one of the program's threads, in place of whatever that was about to do. It
// starts a thread that loads the shim, puts back every register, and goes on where it was. It needs
// no tracer for that, so the command may be killed at any moment.
#pragma once

#include <linux/audit.h>
#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace vramtrace::attach {

struct SystemCall {
  int64_t number = -1;
  std::array<uint64_t, 4> arguments = {};
};

// What seccomp calls this machine's system calls.
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

// The call that a traced thread has stopped at.
std::optional<SystemCall> SystemCallOf(pid_t thread);

// How a thread that is blocked in a system call would take an interruption.
enum class Sleep : uint8_t {
  kResumes,  // As if nothing had happened.
  kRepeats,  // With its whole timeout again.
  kUnsafe,   // It may lose a part of its work, or wait for a lock of the C library's.
};
Sleep SleepIn(const SystemCall& call);

// Addresses in the process.
struct StubFunctions {
  uint64_t errno_location = 0;
  uint64_t create_thread = 0;
  uint64_t finish_thread = 0;  // pthread_join or pthread_detach.
  uint64_t dlopen = 0;
  uint64_t dlsym = 0;
  uint64_t dlerror = 0;
  uint64_t is_python_running = 0;  // If it is set, the shim is loaded under the GIL.
  uint64_t ensure_gil = 0;
  uint64_t release_gil = 0;
};

// The stub's bytes, for any address. The paths are the process's own.
std::string MakeStub(const StubFunctions& functions, const std::string& shim,
                     const std::string& folder);

// A thread that the caller has stopped with ptrace.
class StoppedThread {
 public:
  static std::optional<StoppedThread> Read(pid_t thread);

  // The one that the stop has cut short.
  std::optional<SystemCall> InterruptedCall() const;

  // Some calls fail with EINTR after any stop. This has the kernel make such a call again.
  void HideInterruption();

  bool Write(uint64_t address, std::string bytes) const;

  // The thread will run the stub at that address. Nothing has changed if it returns false.
  bool Divert(uint64_t stub) const;

 private:
  pid_t id_ = 0;
  user_regs_struct registers_ = {};
};

}  // namespace vramtrace::attach
