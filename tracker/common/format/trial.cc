#include "tracker/common/format/trial.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "tracker/common/base/old_glibc.h"

namespace vramtrace::format {
namespace {

namespace fs = std::filesystem;

bool IsOlder(const statx_timestamp& time, const timespec& start) {
  return std::pair<int64_t, int64_t>(time.tv_sec, time.tv_nsec) <
         std::pair<int64_t, int64_t>(start.tv_sec, start.tv_nsec);
}

bool IsOldFile(const fs::path& place, const timespec& start, Loss loss) {
  struct statx file {};
  if (statx(AT_FDCWD, place.c_str(), AT_SYMLINK_NOFOLLOW, STATX_ALL, &file) != 0 ||
      (!S_ISREG(file.stx_mode) && !S_ISLNK(file.stx_mode)) ||
      (loss == Loss::kContents && file.stx_size == 0))
    return false;
  return IsOlder(file.stx_mtime, start) ||
         ((file.stx_mask & STATX_BTIME) != 0 && IsOlder(file.stx_btime, start));
}

// These have no contents to lose, or mean another file to each process, as /dev/stdout does.
bool IsKernels(const std::string& path) {
  return path.starts_with("/sys/") || path.starts_with("/proc/") ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
}

// A second name costs nothing, but would share in being overwritten. The link to the file's place
// comes last, so that a copy that was cut short is never put back.
std::error_code KeepOne(const fs::path& run, const fs::path& place, Loss loss) {
  const std::string kept =
      run / kKeptFolder / std::to_string(std::hash<std::string>()(place.native()));
  const std::string way_back = kept + kPlaceExtension;
  std::error_code error;
  // An unlink that failed has left it with its first name too.
  if (loss != Loss::kName && fs::equivalent(kept, place, error) && !fs::is_symlink(kept, error)) {
    fs::remove(way_back, error);
    fs::remove(kept, error);
  }
  if (fs::is_symlink(way_back, error)) return {};
  const std::string own = kept + "-" + std::to_string(gettid());
  fs::remove(own, error);
  if (loss != Loss::kName || link(place.c_str(), own.c_str()) != 0)
    error = CopyWithTime(place, own);
  // Of two threads, the first one's stays.
  if (!error) fs::create_hard_link(own, kept, error);
  if (!error || error == std::errc::file_exists) fs::create_symlink(place, way_back, error);
  return error == std::errc::file_exists ? std::error_code() : error;
}

}  // namespace

std::error_code CopyWithTime(const fs::path& from, const fs::path& to) {
  struct stat file {};
  if (lstat(from.c_str(), &file) != 0) return {errno, std::generic_category()};
  std::error_code error;
  fs::remove(to, error);
  if (!error) fs::copy(from, to, fs::copy_options::copy_symlinks, error);
  const std::array times = {file.st_atim, file.st_mtim};
  if (!error) utimensat(AT_FDCWD, to.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  return error;
}

std::optional<std::string> KeepOldFile(const fs::path& run, const std::string& process, int folder,
                                       const fs::path& path, Loss loss) {
  struct stat start {};
  if (path.empty() || IsKernels(path) || stat((run / kStartFile).c_str(), &start) != 0)
    return std::nullopt;
  const fs::path whole = fs::path("/proc") / process /
                         (folder == AT_FDCWD ? "cwd" : "fd/" + std::to_string(folder)) / path;
  std::error_code error;
  const fs::path place = loss == Loss::kContents
                             ? fs::canonical(whole, error)
                             : fs::canonical(whole.parent_path(), error) / whole.filename();
  if (error) return std::nullopt;  // The call will fail, or make a new file.
  if (std::error_code none;
      IsKernels(place) || fs::equivalent(place.parent_path(), run / kKeptFolder, none))
    return std::nullopt;

  if (IsOldFile(place, start.st_mtim, loss)) error = KeepOne(run, place, loss);
  if (std::error_code none;
      loss == Loss::kPlace && fs::is_directory(fs::symlink_status(place, none))) {
    fs::recursive_directory_iterator file(place, fs::directory_options::skip_permission_denied,
                                          none);
    for (; !error && file != fs::recursive_directory_iterator(); file.increment(none)) {
      if (IsOldFile(*file, start.st_mtim, loss)) error = KeepOne(run, *file, loss);
    }
  }
  if (!error || error == std::errc::no_such_file_or_directory) return std::nullopt;
  return "the program was about to replace or delete " + place.string() +
         ", which could not be kept for putting back (" + error.message() +
         "); set TMPDIR to a folder with room";
}

}  // namespace vramtrace::format
