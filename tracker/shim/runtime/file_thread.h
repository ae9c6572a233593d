// Lets one of the shim's threads open files without touching the program's descriptors. It would
// otherwise take the number that the program is about to get, or close a file that the program has
// just put there. It cannot have a table of its own, because it also calls the driver.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <functional>
#include <optional>

#include "tracker/shim/runtime/handoff.h"

namespace vramtrace {

// Runs `work` on this thread's FileThread if it has one, and else here. It must close what it
// opens.
void WithOwnDescriptors(const std::function<void()>& work);

// A helper thread with a private descriptor table, for the thread that constructs it. Before Linux
// 5.9 it shares the program's table after all.
class FileThread {
 public:
  FileThread();
  FileThread(const FileThread&) = delete;
  FileThread& operator=(const FileThread&) = delete;
  ~FileThread();

 private:
  void Serve();

  Handoff handoff_;
  pid_t id_ = 0;
  std::optional<pthread_t> thread_;
};

}  // namespace vramtrace
