#include "tracker/analysis/pipeline/failures.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tracker/common/format/chunk.h"
#include "tracker/read/run/files.h"

namespace vramtrace::recording {
namespace {

std::string ReasonIn(const std::filesystem::path& mark) {
  constexpr size_t kMostReasonBytes = 8192;
  if (std::error_code ignored; !std::filesystem::is_regular_file(mark, ignored)) return "";
  std::string reason(kMostReasonBytes, '\0');
  reason.resize(std::ifstream(mark).read(reason.data(), std::ssize(reason)).gcount());
  return reason.empty() ? "the disk was full" : reason;
}

}  // namespace

std::vector<analysis::Unreadable> Unrecorded(const std::filesystem::path& folder) {
  std::vector<analysis::Unreadable> processes;
  for (const std::filesystem::path& file : EntriesIfAny(folder)) {
    if (!file.filename().string().starts_with(format::kUnrecordedPrefix)) continue;
    const std::string reason = ReasonIn(file);
    if (reason.empty()) continue;
    analysis::Unreadable& process = processes.emplace_back();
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

bool NoteFailures(analysis::Result& result) {
  const auto has_stopped = [](const analysis::ProcessResult& process) {
    return process.ending && process.ending->life == analysis::Life::kStopped;
  };
  const auto first = std::ranges::find_if(result.processes, has_stopped);
  if (first == result.processes.end()) return false;
  std::string who;
  if (result.processes.size() > 1) {
    who = first->is_rank ? absl::StrCat(" in rank ", first->process.rank)
                         : absl::StrCat(" in process ", first->process.pid);
    if (const auto others = std::count_if(first + 1, result.processes.end(), has_stopped))
      absl::StrAppend(&who, " and ", others, " more");
  }
  result.notes.insert(result.notes.begin(),
                      absl::StrCat("This report is incomplete. Tracking stopped", who,
                                   " while the program ran on: ", first->ending->failure, "."));
  return true;
}

}  // namespace vramtrace::recording
