#include "tracker/read/run/failures.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tracker/common/format/chunk.h"
#include "tracker/read/run/files.h"

namespace vramtrace::run {
namespace {

std::string ReasonIn(const std::filesystem::path& mark) {
  constexpr size_t kMostReasonBytes = 8192;
  if (std::error_code ignored; !std::filesystem::is_regular_file(mark, ignored)) return "";
  std::string reason(kMostReasonBytes, '\0');
  reason.resize(std::ifstream(mark).read(reason.data(), std::ssize(reason)).gcount());
  return reason.empty() ? "the disk was full" : reason;
}

}  // namespace

std::vector<Unreadable> Unrecorded(const std::filesystem::path& folder) {
  std::vector<Unreadable> processes;
  for (const std::filesystem::path& file : EntriesIfAny(folder)) {
    if (!file.filename().string().starts_with(format::kUnrecordedPrefix)) continue;
    const std::string reason = ReasonIn(file);
    if (reason.empty()) continue;
    Unreadable& process = processes.emplace_back();
    process.folder = file;
    process.error = absl::StrCat(
        file.string(),
        ": the recording is incomplete, since this process could keep no log: ", reason);
  }
  return processes;
}

std::filesystem::path MarkOf(const std::filesystem::path& process_folder) {
  return process_folder.parent_path() /
         (format::kUnrecordedPrefix + process_folder.filename().string());
}

std::string FailureBeside(const std::filesystem::path& process_folder) {
  return ReasonIn(MarkOf(process_folder));
}

}  // namespace vramtrace::run
