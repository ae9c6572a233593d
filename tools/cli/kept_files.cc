#include "tools/cli/kept_files.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "tracker/common/format/trial.h"
#include "tracker/read/run/files.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;

using KeptByPlace = std::map<fs::path, fs::path>;  // A folder comes just before its contents.

KeptByPlace ListKept(const fs::path& run) {
  KeptByPlace kept;
  for (const fs::path& link : run::EntriesIfAny(run / format::kKeptFolder)) {
    std::error_code error;
    if (link.extension() == format::kPlaceExtension)
      kept[fs::read_symlink(link, error)] = fs::path(link).replace_extension();
  }
  return kept;
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(fs::symlink_status(path, error));
}

bool HasWeights(const fs::path& path) {
  constexpr std::array kExtensions = {".bin", ".ckpt", ".distcp", ".pt", ".pth", ".safetensors"};
  if (IsFolder(path)) return std::ranges::any_of(run::EntriesIfAny(path), HasWeights);
  const fs::path name = path.extension() == ".tar" ? path.stem() : path;
  return std::ranges::find(kExtensions, name.extension().string()) != kExtensions.end();
}

// Python's and PyTorch's, which their own process would have removed.
bool IsSharedMemory(const std::string& path) {
  return path.starts_with("/dev/shm/sem.mp-") || path.starts_with("/dev/shm/torch_");
}

// Only what has a copy among the `kept` goes, and the folders that this empties. Returns whether
// any of it was old.
bool RemoveRenamed(const NewPath& made, const KeptByPlace& kept) {
  std::vector<fs::path> twins = {made.path};
  for (auto one = kept.upper_bound(made.renamed_from); one != kept.end(); ++one) {
    const fs::path part = one->first.lexically_relative(made.renamed_from);
    if (*part.begin() == "..") break;
    twins.push_back(made.path / part);
  }
  if (twins.size() == 1 && !kept.contains(made.renamed_from)) return false;
  std::error_code ignored;
  for (const fs::path& twin : twins | std::views::reverse) fs::remove(twin, ignored);
  return true;
}

// Returns the checkpoints among what it removes.
std::set<fs::path> RemoveMade(const std::vector<NewPath>& made, const KeptByPlace& kept) {
  std::error_code ignored;
  std::set<fs::path> of_training;  // A folder is judged before its files are gone.
  for (const NewPath& one : made | std::views::reverse) {
    if (IsSharedMemory(one.path)) fs::remove(one.path, ignored);
    if ((one.renamed_from.empty() || !RemoveRenamed(one, kept)) && one.is_in_training)
      of_training.insert(one.path);
  }
  std::set<fs::path> checkpoints;
  for (const fs::path& path : of_training) {
    if (HasWeights(path) && fs::remove_all(path, ignored) != 0 && !kept.contains(path))
      checkpoints.insert(path);
  }
  return checkpoints;
}

// What the run left at `place` goes, but for a folder with something in it, which steps aside.
std::error_code Clear(const fs::path& place) {
  std::error_code error;
  fs::remove(place, error);
  for (int i = 1; error == std::errc::directory_not_empty; ++i)
    fs::rename(place, absl::StrCat(place.string(), ".vramtrace-", i), error);
  return error;
}

// A file that was truncated may have other names, so it is written where it is.
bool IsSameFile(const fs::path& kept, const fs::path& place) {
  std::error_code error;
  struct stat file {};
  return lstat(place.c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink > 1 &&
         fs::read_symlink(kept.string() + format::kInodeExtension, error) ==
             std::to_string(file.st_ino);
}

std::error_code PutBack(const fs::path& kept, const fs::path& place, const struct stat& old) {
  std::error_code error;
  if (IsSameFile(kept, place)) {
    if (fs::copy_file(kept, place, fs::copy_options::overwrite_existing, error))
      format::CopyAttributes(old, place);
    return error;
  }
  fs::create_directories(place.parent_path(), error);
  if (!error) error = Clear(place);
  if (!error) fs::rename(kept, place, error);
  return error == std::errc::cross_device_link ? format::CopyWithAttributes(kept, place) : error;
}

}  // namespace

absl::Status KeptFiles::AskToKeep(const fs::path& run) const {
  std::error_code error;
  fs::create_directories(run / format::kKeptFolder, error);
  std::ofstream(run / format::kStartFile).close();
  if (!error) fs::last_write_time(run / format::kStartFile, start_, error);
  return error ? absl::InternalError("cannot make " + run.string() + ": " + error.message())
               : absl::OkStatus();
}

absl::Status KeptFiles::Undo(const fs::path& run, const std::vector<NewPath>& made,
                             Undone& undone) {
  KeptByPlace kept = ListKept(run);
  for (const auto& [place, old] : folders_) kept.try_emplace(place);
  std::error_code error;
  undone.removed = RemoveMade(made, kept);

  std::map<fs::path, struct stat> files;
  for (const auto& [place, copy] : kept) {
    struct stat old {};
    if (lstat(copy.c_str(), &old) == 0)
      (S_ISDIR(old.st_mode) ? folders_ : files).emplace(place, old);
  }
  for (const auto& [place, old] : folders_) {
    if (!IsFolder(place)) fs::remove(place, error);
    fs::create_directories(place, error);
  }
  std::string failures;
  for (const auto& [place, old] : files) {
    error = PutBack(kept[place], place, old);
    if (!error) undone.restored.insert(place);
    // A copy of what the run had appended to would not be old in the next run.
    if (std::error_code none;
        !error && S_ISREG(old.st_mode) && fs::last_write_time(place, none) >= start_)
      fs::last_write_time(place, start_ - std::chrono::seconds(1), none);
    if (error) {
      absl::StrAppend(&failures, failures.empty() ? "" : "; ", "cannot put ", place.string(),
                      " back (", error.message(), "), and its old contents are in ",
                      kept[place].string());
    }
  }
  for (const auto& [place, old] : folders_) format::CopyAttributes(old, place);
  return failures.empty() ? absl::OkStatus() : absl::DataLossError(failures);
}

}  // namespace vramtrace::cli
