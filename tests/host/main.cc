#include <gnu/libc-version.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>

#include "tests/driver/fake_torch/torch.h"
#include "tests/host/host.h"
#include "vramtrace/c_api.h"

#pragma weak vramtrace_analyze
#pragma weak vramtrace_fold_begin
#pragma weak vramtrace_fold_end
#pragma weak vramtrace_report_free
#pragma weak vramtrace_snapshot

namespace host {
namespace {

void* volatile kept = nullptr;
bool is_kept_elsewhere = false;

std::map<std::string, void (*)()>& Scenarios() {
  static std::map<std::string, void (*)()> scenarios;
  return scenarios;
}

void RequireExpectedGlibc() {
  const char* expected = std::getenv("HOST_GLIBC");
  if (expected == nullptr || std::string_view(expected) == gnu_get_libc_version()) return;
  std::fprintf(stderr, "this is glibc %s, not %s\n", gnu_get_libc_version(), expected);
  std::abort();
}

}  // namespace

bool Register(const char* name, void (*scenario)()) {
  return Scenarios().emplace(name, scenario).second;
}

[[gnu::noinline]] void Churn(unsigned path) {
  if (path == 0) {
    c10::free_cpu(c10::alloc_cpu(256));
  } else if (path % 2 == 0) {  // NOLINT(bugprone-branch-clone)
    Churn(path / 2);
    asm volatile("nop");  // So that the two calls stay two.
  } else {
    Churn(path / 2);
    asm volatile("nop; nop");
  }
}

void Keep() {
  if (!is_kept_elsewhere) kept = c10::alloc_cpu(1 << 20);
}

void KeepIn(void** holder) {
  *holder = c10::alloc_cpu(1 << 20);
  is_kept_elsewhere = true;
}

void Snapshot() {
  if (vramtrace_snapshot == nullptr) return;
  void* block = c10::alloc_cpu(64);  // With none, there would be no search for holders.
  vramtrace_snapshot("host");
  c10::free_cpu(block);
}

void Analyze() {
  if (vramtrace_analyze != nullptr) vramtrace_report_free(vramtrace_analyze());
}

void InFold(void (*work)()) {
  const uint32_t fold = vramtrace_fold_begin != nullptr ? vramtrace_fold_begin("host") : 0;
  work();
  if (fold != 0) vramtrace_fold_end(fold);
}

int StatusOfChild(const std::function<void()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    work();
    std::fflush(stdout);
    _exit(0);
  }
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return status;
}

Crowd::Crowd(int count, const std::function<void(unsigned round)>& work) {
  for (int i = 0; i < count; ++i) {
    threads_.emplace_back([work](const std::stop_token& stop) {
      for (unsigned round = 0; !stop.stop_requested(); ++round) {
        work(round);
        if (round % 64 == 63) usleep(200);  // The machine may have few cores.
      }
    });
  }
}

}  // namespace host

int main(int count, char** arguments) {
  host::RequireExpectedGlibc();
  if (count == 2 && std::string_view(arguments[1]) == "--fail") return 1;
  if (count < 2 || !host::Scenarios().contains(arguments[1])) {
    for (const auto& [name, scenario] : host::Scenarios()) std::puts(name.c_str());
    return 2;
  }
  host::Scenarios()[arguments[1]]();
  host::Keep();
  std::puts("done");
  if (count > 2) {  // With --wait, it stays until its input ends.
    std::fflush(stdout);
    std::getchar();
  }
  return 0;
}
