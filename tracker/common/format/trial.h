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

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace vramtrace::format {

inline constexpr char kTrialVariable[] = "VRAMTRACE_TRIAL";  // The steps before the first pause.
inline constexpr uint64_t kStepsBetweenPauses = 8;
inline constexpr char kPausedFile[] = "paused";

// These are in the run's folder.
inline constexpr char kStartFile[] = "start";        // It was modified as the search began.
inline constexpr char kTrainingFile[] = "training";  // A backward pass has begun.
inline constexpr char kKeptFolder[] = "kept";
inline constexpr char kPlaceExtension[] = ".place";
inline constexpr char kInodeExtension[] = ".inode";  // A link whose text is the file's number.

// What a call is about to do to a path.
enum class Loss : uint8_t {
  kName,      // Unlink it, or rename another file over it.
  kContents,  // Truncate what it leads to.
  kPlace,     // Rename it. It may be a folder.
};

// The absolute path that a call means, or an empty one if it is the kernel's or in no folder.
// `process` is a name in /proc, and a relative path starts at its descriptor `folder`.
std::filesystem::path PlaceOf(const std::string& process, int folder,
                              const std::filesystem::path& path, Loss loss);

// Keeps what is at `place`, if that is older than the search, and returns why it could not. A
// folder is kept empty, for its mode and owner.
std::optional<std::string> KeepOldFile(const std::filesystem::path& run,
                                       const std::filesystem::path& place, Loss loss);

// Gives `to` that owner, mode and time. By its time, a file is still old in the next run.
void CopyAttributes(const struct stat& from, const std::filesystem::path& to);

// Copies a file, a symbolic link or a folder without its contents, and those attributes.
std::error_code CopyWithAttributes(const std::filesystem::path& from,
                                   const std::filesystem::path& to);

}  // namespace vramtrace::format
