#include "tools/cli/kept_files.h"

#include <fstream>

#include "absl/strings/str_cat.h"
#include "tracker/common/format/trial.h"
#include "tracker/read/run/files.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;

std::error_code PutBack(const fs::path& kept, const fs::path& place) {
  std::error_code error;
  fs::create_directories(place.parent_path(), error);
  if (!error) fs::rename(kept, place, error);
  if (error != std::errc::cross_device_link) return error;
  return format::CopyWithTime(kept, place);
}

}  // namespace

absl::Status AskToKeepFiles(const fs::path& run, fs::file_time_type start) {
  std::error_code error;
  fs::create_directories(run / format::kKeptFolder, error);
  std::ofstream(run / format::kStartFile).close();
  if (!error) fs::last_write_time(run / format::kStartFile, start, error);
  return error ? absl::InternalError("cannot make " + run.string() + ": " + error.message())
               : absl::OkStatus();
}

absl::Status RestoreFiles(const fs::path& run, std::set<fs::path>& restored) {
  absl::Status status;
  for (const fs::path& link : run::EntriesIfAny(run / format::kKeptFolder)) {
    if (link.extension() != format::kPlaceExtension) continue;
    std::error_code error;
    const fs::path place = fs::read_symlink(link, error);
    const fs::path kept = fs::path(link).replace_extension();
    if (!error) error = PutBack(kept, place);
    if (!error) restored.insert(place);
    if (error) {
      status.Update(absl::DataLossError(absl::StrCat("cannot put ", place.string(), " back (",
                                                     error.message(), "); its old contents are in ",
                                                     kept.string())));
    }
  }
  return status;
}

}  // namespace vramtrace::cli
