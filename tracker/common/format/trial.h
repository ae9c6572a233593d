// What `vramtrace fit` and the shim in its runs agree on.
//
// Every few steps a process makes a file in its own folder, and waits. The command either removes
// that file, or kills every process of the run, so that no handler and no wrapper script goes on.
//
// Before a process deletes or overwrites a file that is older than the search, that is kept in the
// run's folder, beside a symbolic link to where it was. The command puts it back. It sees the
// system calls of its own descendants, and the shim sees libc's calls in the rest, such as srun's
// tasks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace vramtrace::format {

inline constexpr char kTrialVariable[] = "VRAMTRACE_TRIAL";  // The steps before the first pause.
inline constexpr uint64_t kStepsBetweenPauses = 8;
inline constexpr char kPausedFile[] = "paused";

// These are in the run's folder.
inline constexpr char kStartFile[] = "start";  // It was modified as the search began.
inline constexpr char kKeptFolder[] = "kept";
inline constexpr char kPlaceExtension[] = ".place";

// What a call is about to do to a path.
enum class Loss : uint8_t {
  kName,      // Unlink it, or rename another file over it.
  kContents,  // Truncate what it leads to.
  kPlace,     // Rename it. It may be a folder.
};

// Keeps what is at `path`, if that is older than the search, and returns why it could not.
// `process` is a name in /proc, and a relative path starts at its descriptor `folder`.
std::optional<std::string> KeepOldFile(const std::filesystem::path& run, const std::string& process,
                                       int folder, const std::filesystem::path& path, Loss loss);

// Copies a file or a symbolic link with its time, by which it is still old in the next run.
std::error_code CopyWithTime(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace vramtrace::format
