// Spreads independent pieces of work over the cores.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>

namespace vramtrace::run {

// How far a long read has got, for another thread to show.
struct Progress {
  std::atomic<const char*> doing = "reading";
  std::atomic<size_t> done = 0;
  std::atomic<size_t> total = 0;
};

// Calls `work` with each number below `count`. `progress` may be null.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& work, Progress* progress,
                       const char* doing);

}  // namespace vramtrace::run
