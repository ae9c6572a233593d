// A native worker's side of the conversation in cost_arms.py.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <functional>
#include <map>
#include <string>

namespace bench {

struct Turn {
  double seconds = 0;       // For one step, or one allocation.
  int64_t allocations = 0;  // It made at least this many.
};

using Tasks = std::map<std::string, std::function<Turn()>>;

inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The first call is not timed: another worker has just filled the caches.
template <class Work>
Turn Repeat(int count, int64_t allocations_each, const Work& work) {
  work();
  const double start = Now();
  for (int i = 0; i < count; ++i) work();
  return {(Now() - start) / count, (count + 1) * allocations_each};
}

inline void SnapshotIfTracked() {
  if (void* take = dlsym(RTLD_DEFAULT, "vramtrace_snapshot")) {
    reinterpret_cast<const char* (*)(const char*)>(take)("benchmark");
  }
}

inline void Serve(const Tasks& tasks) {
  std::ifstream requests("requests");
  std::ofstream answers("answers");
  answers << "{\"pid\": " << getpid() << "}" << std::endl;
  int64_t allocations = 0;
  for (std::string verb, task; requests >> verb >> task;) {
    if (verb == "turn" || verb == "prepare") {
      const Turn turn = tasks.at(task)();
      allocations += turn.allocations;
      answers << "{\"seconds\": " << turn.seconds << "}" << std::endl;
    } else if (verb == "finish") {
      SnapshotIfTracked();
      answers << "{\"allocations\": " << allocations << "}" << std::endl;
    } else {
      answers << "{}" << std::endl;
    }
  }
}

}  // namespace bench
