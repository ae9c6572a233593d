#include "tools/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "tools/cli/terminal.h"

namespace vramtrace::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t kCells = 24;

std::string Cells(size_t done, size_t total, size_t tick) {
  std::string cells(kCells, ' ');
  if (total > 1) {
    std::fill_n(cells.begin(), std::min(done, total) * kCells / total, '=');
    return absl::StrCat("[", cells, "] ", done, "/", total);
  }
  constexpr size_t kTravel = kCells - 3;
  const size_t step = tick % (2 * kTravel);
  return "[" + cells.replace(std::min(step, 2 * kTravel - step), 3, "===") + "]";
}

}  // namespace

ProgressBar::ProgressBar(const char* doing) {
  progress_.doing = doing;
  try {
    if (IsScreen(STDERR_FILENO)) thread_ = std::thread(&ProgressBar::Draw, this);
  } catch (const std::system_error&) {
    // The work goes on without a bar.
  }
}

void ProgressBar::Stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  stopped_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ProgressBar::Draw() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  size_t ticks = 0;
  for (auto wait = 2000ms; !stopped_.wait_for(lock, wait, [&] { return is_stopped_; });
       wait = 100ms) {
    if (!IsInForeground(STDERR_FILENO)) continue;
    const std::string line = absl::StrCat("vramtrace: ", progress_.doing.load(), " ",
                                          Cells(progress_.done, progress_.total, ticks++), " ",
                                          (std::chrono::steady_clock::now() - start) / 1s, " s");
    std::fprintf(stderr, "\r%s\x1b[K",
                 line.substr(0, SizeOfScreen(STDERR_FILENO).columns - 1).c_str());
  }
  if (ticks != 0) std::fputs("\r\x1b[K", stderr);
}

}  // namespace vramtrace::cli
