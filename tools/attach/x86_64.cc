#include "tools/attach/x86_64.h"

#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "tracker/common/format/visit.h"

// On entry, the address to go on at is on the stack, beneath the 128 bytes of the red zone. The
// data follows the code: a StubFunctions, the offsets of five strings, and the strings.
asm(R"(
  .pushsection .rodata
  .hidden vramtrace_stub_begin, vramtrace_stub_end
  .balign 16
vramtrace_stub_begin:
  pushfq
  .irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13
    push %\register
  .endr
  cld
  mov %rsp, %rbp
  movabs $0xfffffffe7fffffff, %rax   # All signals but glibc's own two. The new thread inherits that.
  push %rax
  push %rax
  lea -8(%rbp), %rsi
  lea -16(%rbp), %rdx
  call .Lset_signal_mask
  mov $9, %eax                       # mmap a stack, since the thread's own may be small.
  xor %edi, %edi
  mov $0x20000, %esi
  mov $3, %edx
  mov $0x22, %r10d
  mov $-1, %r8
  xor %r9d, %r9d
  syscall
  test %rax, %rax
  js 2f
  mov %rax, %rbx
  lea 0x1f000(%rbx), %rsp
  mov $0xe7, %eax                    # x87, SSE, AVX and AVX-512, in the last page.
  xor %edx, %edx
  xsave64 (%rsp)
  call *.Ldata(%rip)                 # __errno_location
  mov %rax, %r12
  mov (%rax), %r13d
  mov %rbx, %rdi
  xor %esi, %esi
  lea .Lthread(%rip), %rdx
  xor %ecx, %ecx
  call *.Ldata+8(%rip)               # pthread_create
  test %eax, %eax
  jnz 1f
  mov (%rbx), %rdi
  xor %esi, %esi
  call *.Ldata+16(%rip)              # pthread_join or pthread_detach
1:
  mov %r13d, (%r12)
  mov $0xe7, %eax
  xor %edx, %edx
  xrstor64 (%rsp)
  lea -16(%rbp), %rsp
  mov $11, %eax                      # munmap
  mov %rbx, %rdi
  mov $0x20000, %esi
  syscall
2:
  lea -16(%rbp), %rsi
  xor %edx, %edx
  call .Lset_signal_mask
  mov %rbp, %rsp
  .irp register, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax
    pop %\register
  .endr
  popfq
  ret $128

.Lset_signal_mask:
  mov $14, %eax
  mov $2, %edi
  mov $8, %r10d
  syscall
  ret

  .macro string index, register
    lea .Ldata(%rip), %\register
    add .Ldata+72+8*\index(%rip), %\register
  .endm

.Lthread:
  push %rbx
  push %r12
  push %r13
  mov $157, %eax                     # prctl(PR_SET_NAME)
  mov $15, %edi
  string 0, rsi
  syscall
  xor %r12d, %r12d
  mov .Ldata+48(%rip), %rax          # Py_IsInitialized
  test %rax, %rax
  jz 3f
  call *%rax
  test %eax, %eax
  jz 3f
  mov .Ldata+64(%rip), %r12
  call *.Ldata+56(%rip)              # PyGILState_Ensure
  mov %eax, %r13d
3:
  string 1, rdi
  mov $2, %esi                       # RTLD_NOW
  call *.Ldata+24(%rip)              # dlopen
  test %rax, %rax
  jz 4f
  mov %rax, %rdi
  string 2, rsi
  call *.Ldata+32(%rip)              # dlsym
  test %rax, %rax
  jz 4f
  string 3, rdi
  call *%rax
  jmp 5f
4:
  call *.Ldata+40(%rip)              # dlerror
5:
  test %rax, %rax
  jz 6f
  mov %rax, %rdi                     # symlink stores a string with no descriptor and no length.
  string 4, rsi
  mov $88, %eax
  syscall
6:
  test %r12, %r12
  jz 7f
  mov %r13d, %edi
  call *%r12                         # PyGILState_Release
7:
  pop %r13
  pop %r12
  pop %rbx
  xor %eax, %eax
  ret
  .purgem string
  .balign 8
.Ldata:
vramtrace_stub_end:
  .popsection
)");

extern "C" const char vramtrace_stub_begin[];
extern "C" const char vramtrace_stub_end[];

namespace vramtrace::attach {
namespace {

constexpr uint64_t kRedZoneBytes = 128;
constexpr uint64_t kSyscallInstructionBytes = 2;
// The kernel's own results for a call that it will make again: ERESTARTSYS and so on.
constexpr int64_t kRestart = -512;
constexpr int64_t kRestartAlways = -513;
constexpr int64_t kRestartUnlessHandled = -514;
constexpr int64_t kRestartWithTimeLeft = -516;

static_assert(sizeof(StubFunctions) == 72, "the stub has its offsets");

bool WillRestart(const user_regs_struct& registers) {
  const auto result = static_cast<int64_t>(registers.rax);
  return static_cast<int64_t>(registers.orig_rax) >= 0 &&
         (result == kRestart || result == kRestartAlways || result == kRestartUnlessHandled ||
          result == kRestartWithTimeLeft);
}

template <class T>
void AppendBytes(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

SystemCall CallIn(const user_regs_struct& registers) {
  return {static_cast<int64_t>(registers.orig_rax),
          {registers.rdi, registers.rsi, registers.rdx, registers.r10}};
}

}  // namespace

std::optional<SystemCall> SystemCallOf(pid_t thread) {
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) return std::nullopt;
  return CallIn(registers);
}

Sleep SleepIn(const SystemCall& call) {
  const auto unless = [](bool is_unsafe, Sleep sleep) {
    return is_unsafe ? Sleep::kUnsafe : sleep;
  };
  switch (call.number) {
    case SYS_futex:  // Condition variables, semaphores and joins wait so. Locks do not.
      return unless((call.arguments[1] & FUTEX_CMD_MASK & UINT32_MAX) != FUTEX_WAIT_BITSET,
                    Sleep::kResumes);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
      return Sleep::kResumes;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return static_cast<int32_t>(call.arguments[3]) < 0 ? Sleep::kResumes : Sleep::kRepeats;
    case SYS_read:  // A socket may have a timeout.
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_rt_sigtimedwait:
      return Sleep::kRepeats;
    case SYS_recvfrom:
      return unless((call.arguments[3] & MSG_WAITALL) != 0, Sleep::kRepeats);
    case SYS_recvmsg:
      return unless((call.arguments[2] & MSG_WAITALL) != 0, Sleep::kRepeats);
    default:
      return Sleep::kUnsafe;
  }
}

std::string MakeStub(const StubFunctions& functions, const std::string& shim,
                     const std::string& folder) {
  const std::array<std::string, 5> strings = {format::kOwnThreadName, shim, format::kVisitFunction,
                                              folder, folder + "/" + format::kRefusalLink};
  std::string stub(&vramtrace_stub_begin[0], &vramtrace_stub_end[0]);
  AppendBytes(functions, stub);
  std::string texts;
  for (const std::string& text : strings) {
    AppendBytes(uint64_t{sizeof functions + strings.size() * sizeof(uint64_t) + texts.size()},
                stub);
    texts += text + '\0';
  }
  return stub + texts;
}

std::optional<StoppedThread> StoppedThread::Read(pid_t thread) {
  constexpr uint64_t kCodeSegmentOf64Bits = 0x33;
  StoppedThread stopped;
  stopped.id_ = thread;
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &stopped.registers_) != 0 ||
      stopped.registers_.cs != kCodeSegmentOf64Bits)
    return std::nullopt;
  return stopped;
}

std::optional<SystemCall> StoppedThread::InterruptedCall() const {
  if (!WillRestart(registers_)) return std::nullopt;
  return CallIn(registers_);
}

void StoppedThread::HideInterruption() {
  // A descriptor is closed even if close() fails so.
  if (static_cast<int64_t>(registers_.orig_rax) < 0 || registers_.orig_rax == SYS_close ||
      static_cast<int64_t>(registers_.rax) != -EINTR)
    return;
  registers_.rax = kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, id_, nullptr, &registers_);
}

bool StoppedThread::Write(uint64_t address, std::string bytes) const {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  for (size_t i = 0; i < bytes.size(); i += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[i], sizeof word);
    if (ptrace(PTRACE_POKETEXT, id_, address + i, word) != 0) return false;
  }
  return true;
}

bool StoppedThread::Divert(uint64_t stub) const {
  user_regs_struct registers = registers_;
  // The stub restarts the call as the kernel would have.
  if (WillRestart(registers)) {
    registers.rax = static_cast<int64_t>(registers.rax) == kRestartWithTimeLeft
                        ? SYS_restart_syscall
                        : registers.orig_rax;
    registers.rip -= kSyscallInstructionBytes;
  }
  registers.rsp -= kRedZoneBytes + sizeof registers.rip;
  std::string resumption;
  AppendBytes(registers.rip, resumption);
  registers.rip = stub;
  registers.orig_rax = -1;
  return Write(registers.rsp, resumption) && ptrace(PTRACE_SETREGS, id_, nullptr, &registers) == 0;
}

}  // namespace vramtrace::attach
