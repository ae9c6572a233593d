// The shim's few threads. They take none of the program's signals, and are no roots in a snapshot.
#pragma once

#include <pthread.h>
#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace vramtrace {

// `body` must call NameOwnThread() first.
std::optional<pthread_t> StartOwnThread(void* (*body)(void*), void* argument);
void NameOwnThread();
bool IsOwnThread(pid_t thread);

// The kernel counts a thread for a moment after it has been joined.
void AwaitEndOfThread(pid_t thread);

// A main thread that calls pthread_exit expects the process to end with its last thread. So does a
// thread that has forked, and returns in the child. For constructors only.
template <void (*kStop)()>
void AtEndOfMainThread() {
  static constinit pthread_key_t key = 0;
  if (pthread_key_create(&key, [](void* /*value*/) { kStop(); }) != 0) return;
  const auto watch = [] { pthread_setspecific(key, &key); };
  pthread_atfork(nullptr, nullptr, watch);
  if (gettid() == getpid()) watch();
}

// Sleeps while `word` is `value`, for at most `limit`, and may return early. The word may be in a
// mapping that other processes share.
void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value,
               std::chrono::milliseconds limit = std::chrono::hours(1));
void WakeAll(const std::atomic<uint32_t>& word);

}  // namespace vramtrace
