#include <cuda.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "tests/driver/fake_torch/torch.h"
#include "tests/host/host.h"

namespace host {
namespace {

// Everything that takes the tracker off its fast path.
void UseAllOfTheTracker() {
  for (unsigned i = 0; i < 20'000; ++i) Churn(i % 16);
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc(&address, size_t{1} << 50);
  Snapshot();
  Analyze();
}

void* RunOnThread(void* (*body)(void*), size_t stack_bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread = 0;
  void* result = nullptr;
  if (pthread_create(&thread, &attributes, body, nullptr) != 0) std::abort();
  pthread_join(thread, &result);
  return result;
}

}  // namespace

SCENARIO(many_threads) {
  std::atomic<int> finished = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(200);
    for (unsigned i = 0; i < 200; ++i) {
      threads.emplace_back([&, i] {
        for (unsigned round = 0; round < 500; ++round) Churn(i + round % 4);
        if (i % 50 == 0) Snapshot();
        ++finished;
      });
    }
  }
  std::printf("%d threads finished\n", finished.load());
}

SCENARIO(held_in_a_threads_heap) {
  [[maybe_unused]] static void** volatile holders[2];
  const auto hold = [](int i) { holders[i] = new void*(c10::alloc_cpu(3 << 20)); };
  hold(0);
  std::thread(hold, 1).join();
}

SCENARIO(threads_come_and_go_during_snapshots) {
  struct Local {
    ~Local() { Churn(); }
  };
  const Crowd crowd(3, [](unsigned round) {
    std::thread([round] {
      static thread_local Local local;
      const std::vector<char> mapped(round % 2 * (1 << 20) + 100);
      Churn(round % 64);
    }).join();
  });
  for (int i = 0; i < 20; ++i) Snapshot();
}

SCENARIO(exit_while_threads_allocate_and_take_snapshots) {
  new Crowd(2, [](unsigned round) { Churn(round % 256); });
  new Crowd(1, [](unsigned /*round*/) { Snapshot(); });
  usleep(20'000);
}

SCENARIO(cancelled_thread) {
  static bool reached_own_point = false;
  const auto body = [](void* /*argument*/) -> void* {
    pthread_cancel(pthread_self());
    UseAllOfTheTracker();
    reached_own_point = true;
    pthread_testcancel();
    return nullptr;
  };
  const bool is_cancelled = RunOnThread(body, 1 << 20) == PTHREAD_CANCELED;
  std::printf("cancelled %d, at its own point %d\n", is_cancelled, reached_own_point);
}

SCENARIO(smallest_thread_stack) {
  const auto body = [](void* /*argument*/) -> void* {
    UseAllOfTheTracker();
    return nullptr;
  };
  RunOnThread(body, 16 << 10);
}

SCENARIO(main_thread_leaves_first) {
  Churn();
  std::thread([main = pthread_self()] {
    pthread_join(main, nullptr);
    Keep();
    std::puts("done");
  }).detach();
  pthread_exit(nullptr);
}

SCENARIO(exceptions_and_errno) {
  for (int i = 0; i < 3; ++i) {
    try {
      c10::alloc_cpu(size_t{1} << 50);
    } catch (const std::length_error& error) {
      Snapshot();
      std::printf("%s, %d in flight\n", error.what(), std::uncaught_exceptions());
    }
  }
  errno = EDOM;
  Churn(5);
  Snapshot();
  std::printf("errno %d\n", errno);
}

SCENARIO(floating_point_traps) {
  feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
  std::fesetround(FE_DOWNWARD);
  for (int i = 0; i < 8; ++i) InFold([] { Churn(); });
  UseAllOfTheTracker();
  std::printf("traps %d, rounding %d\n", fegetexcept(), std::fegetround());
  InFold(Keep);
  std::exit(0);
}

}  // namespace host
