// A bar on standard error for a wait of over two seconds, if that is a terminal.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "tracker/read/run/parallel.h"

namespace vramtrace::cli {

// It has a thread, so do not fork while one runs.
class ProgressBar {
 public:
  // Until progress() has a total, the bar only shows that time passes.
  explicit ProgressBar(const char* doing = "reading");
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Stop(); }

  run::Progress* progress() { return &progress_; }

  // Erases it. Call this before printing anything else.
  void Stop();

 private:
  void Draw();

  run::Progress progress_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopped_ = false;  // Guarded by `mutex_`.
  std::thread thread_;
};

}  // namespace vramtrace::cli
