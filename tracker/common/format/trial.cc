#include "tracker/common/format/trial.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <tuple>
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
      (!S_ISREG(file.stx_mode) && !S_ISLNK(file.stx_mode) && !S_ISDIR(file.stx_mode)) ||
      (loss == Loss::kContents && (file.stx_size == 0 || S_ISDIR(file.stx_mode))))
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
    error = CopyWithAttributes(place, own);
  if (error) return error;
  // Of two threads, the first one's stays.
  fs::is_directory(fs::symlink_status(own, error)) ? fs::rename(own, kept, error)
                                                   : fs::create_hard_link(own, kept, error);
  if (struct stat file{}; !error && loss == Loss::kContents && stat(place.c_str(), &file) == 0)
    fs::create_symlink(std::to_string(file.st_ino), kept + kInodeExtension, error);
  if (!error || error == std::errc::file_exists) fs::create_symlink(place, way_back, error);
  return error == std::errc::file_exists ? std::error_code() : error;
}

}  // namespace

// Only root may give a file away, and the contents matter more than these.
void CopyAttributes(const struct stat& from, const fs::path& to) {
  std::ignore = lchown(to.c_str(), from.st_uid, from.st_gid);
  if (!S_ISLNK(from.st_mode)) chmod(to.c_str(), from.st_mode & ALLPERMS);
  const std::array times = {from.st_atim, from.st_mtim};
  utimensat(AT_FDCWD, to.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

std::error_code CopyWithAttributes(const fs::path& from, const fs::path& to) {
  struct stat file {};
  if (lstat(from.c_str(), &file) != 0) return {errno, std::generic_category()};
  std::error_code error;
  if (S_ISDIR(file.st_mode)) {
    fs::create_directory(to, error);
  } else {
    fs::copy(from, to, fs::copy_options::copy_symlinks, error);
  }
  if (!error) CopyAttributes(file, to);
  return error;
}

fs::path PlaceOf(const std::string& process, int folder, const fs::path& path, Loss loss) {
  if (path.empty() || IsKernels(path)) return {};
  fs::path whole = fs::path("/proc") / process /
                   (folder == AT_FDCWD ? "cwd" : "fd/" + std::to_string(folder)) / path;
  if (!whole.has_filename()) whole = whole.parent_path();
  std::error_code error;
  const fs::path place = loss == Loss::kContents && fs::exists(whole, error)
                             ? fs::canonical(whole, error)
                             : fs::canonical(whole.parent_path(), error) / whole.filename();
  return error || IsKernels(place) ? fs::path() : place;
}

std::optional<std::string> KeepOldFile(const fs::path& run, const fs::path& place, Loss loss) {
  struct stat start {};
  if (std::error_code none; place.empty() || stat((run / kStartFile).c_str(), &start) != 0 ||
                            fs::equivalent(place.parent_path(), run / kKeptFolder, none))
    return std::nullopt;
  std::error_code error;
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
