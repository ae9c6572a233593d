// What containers and sandboxes do to a process, and what it may do to itself.
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <iterator>

#include "tests/host/host.h"

namespace host {
namespace {

void Answer(uint32_t call, uint32_t action) {
  Snapshot();  // The tracker has used the call by the time that it is forbidden.
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, action),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  std::printf("filter gave %d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

// Whether the call is allowed depends on the machine, but not on the tracker.
void PrintOutcome(const char* call, int result) {
  std::printf("%s gave %d\n", call, result == 0 ? 0 : errno);
}

}  // namespace

SCENARIO(process_vm_readv_is_not_permitted) {
  Answer(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
}
SCENARIO(process_vm_readv_is_missing) { Answer(SYS_process_vm_readv, SECCOMP_RET_ERRNO | ENOSYS); }
SCENARIO(process_vm_readv_traps) { Answer(SYS_process_vm_readv, SECCOMP_RET_TRAP); }
SCENARIO(process_vm_readv_kills) { Answer(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS); }

SCENARIO(clone_is_not_permitted) { Answer(SYS_clone, SECCOMP_RET_ERRNO | EPERM); }
SCENARIO(clone_kills) { Answer(SYS_clone, SECCOMP_RET_KILL_PROCESS); }

// A namespace of pids ends with its first process, so that must be the program's own.
SCENARIO(snapshot_after_unsharing_pids) {
  const int status = StatusOfChild([] {
    PrintOutcome("unshare", unshare(CLONE_NEWPID));
    Snapshot();
    std::printf("child's status %d\n", StatusOfChild([] { std::printf("%d\n", getpid() == 1); }));
  });
  std::printf("status %d\n", status);
}

// The kernel refuses both to a process with a second thread.
SCENARIO(namespaces) {
  Churn();
  PrintOutcome("setns", setns(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), CLONE_NEWNS));
  PrintOutcome("unshare", unshare(CLONE_THREAD));
}

// glibc repeats these calls on every thread, and aborts if one has another result. Only this thread
// keeps its capabilities.
SCENARIO(change_of_user) {
  const int status = StatusOfChild([] {
    Churn();
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct capabilities[2] = {};
    syscall(SYS_capget, &header, capabilities);
    prctl(PR_SET_KEEPCAPS, 1);
    PrintOutcome("setuid", setuid(65534));
    syscall(SYS_capset, &header, capabilities);
    PrintOutcome("setgroups", setgroups(0, nullptr));
    PrintOutcome("setgid", setgid(65534));
  });
  std::printf("status %d\n", status);
}

SCENARIO(change_of_user_with_no_memory_left) {
  Churn();
  const int status = StatusOfChild([] {
    const rlimit none{};
    setrlimit(RLIMIT_AS, &none);
    _exit(setgid(getgid()));
  });
  std::printf("status %d\n", status);
}

}  // namespace host
