#include "tracker/read/run/parallel.h"

#include <sched.h>

#include <algorithm>
#include <system_error>
#include <thread>
#include <vector>

namespace vramtrace::run {
namespace {

// Each holds two snapshots in memory, and the machine may be a shared one.
constexpr size_t kMostThreads = 8;

size_t UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMostThreads;
}

}  // namespace

void ForEachInParallel(size_t count, const std::function<void(size_t)>& work, Progress* progress,
                       const char* doing) {
  if (progress != nullptr) {
    progress->done = 0;
    progress->total = count;
    progress->doing = doing;
  }
  std::atomic<size_t> next = 0;
  const auto serve = [&] {
    for (size_t i = next++; i < count; i = next++) {
      work(i);
      if (progress != nullptr) ++progress->done;
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min({count, UsableCores(), kMostThreads}))
      helpers.emplace_back(serve);
  } catch (const std::system_error&) {
    // At the limit on processes, fewer threads do the same work.
  }
  serve();
}

}  // namespace vramtrace::run
