// Traces the processes of a run of `fit`, to keep each file that one is about to delete or
// overwrite, and to list those that it makes. Hooks in libc miss the direct system calls of Rust,
// Go and static programs, such as the rename by which safetensors saves a model.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/cli/kept_files.h"

namespace vramtrace::cli {

// SIGCHLD must be blocked in every thread while one lives.
class FileGuard {
 public:
  // One that is not on is given no child to trace, and only waits.
  FileGuard(std::filesystem::path run, bool is_on) : run_(std::move(run)), is_on_(is_on) {}

  bool is_on() const { return is_on_; }

  // Takes a child that has yet to exec. False if this system does not let it be traced.
  bool Trace(pid_t child);
  // For that child to call once it is traced: from then on, those system calls stop for the guard.
  static bool FilterOwnCalls();

  // Serves the stopped processes for about so long, or until `child` has ended, which it leaves
  // unreaped. Returns whether it has. After an error the caller must end the run.
  absl::StatusOr<bool> Serve(pid_t child, std::chrono::milliseconds time);

  // Kills every traced process, and waits for them and for `child`, whose wait status it returns.
  int EndAll(pid_t child, std::chrono::steady_clock::time_point deadline);

  const std::vector<NewPath>& made() const { return made_; }

 private:
  absl::Status Resume(pid_t thread, int status);
  absl::Status NoteCall(pid_t thread);

  const std::filesystem::path run_;
  const bool is_on_;
  std::set<pid_t> threads_;
  std::vector<NewPath> made_;
};

}  // namespace vramtrace::cli
