#include "tracker/analysis/pipeline/timing.h"

#include <algorithm>

#include "tracker/analysis/timing/timing.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/timing_file.h"

namespace vramtrace::analysis {

void AddTiming(run::Loader& loader, ProcessResult& process) {
  using Incomplete = note::TimingIncomplete;
  const std::string path = std::filesystem::path(process.folder) / format::kTimingFile;
  if (!run::Exists(path)) return;
  absl::StatusOr<run::TimingFile> file = run::LoadTiming(loader, path);
  if (!file.ok()) {
    process.notes.emplace_back(
        Incomplete{Incomplete::kUnreadable, std::string(file.status().message())});
    return;
  }
  if (!file->slices.empty() && file->names.process.pid != process.process.pid) return;
  for (const format::Note& said : file->names.notes)
    process.notes.emplace_back(note::Message{said.text});
  if (file->end == format::FileEnd::kCut)
    process.notes.emplace_back(Incomplete{Incomplete::kCut, path});
  if (file->slices.empty()) {
    if (file->names.notes.empty() && file->end == format::FileEnd::kOpen && !process.folds.empty())
      process.notes.emplace_back(Incomplete{Incomplete::kEmpty, path});
    return;
  }
  const bool has_card =
      process.ending && std::any_of(process.ending->devices.begin(), process.ending->devices.end(),
                                    [](const auto& one) { return one.device >= 0; });
  std::vector<uint64_t> failure_times;
  for (const OomResult& oom : process.ooms) {
    if (oom.record.device >= 0) failure_times.push_back(oom.record.time);
  }
  process.timing =
      std::make_shared<Timing>(AnalyzeTiming(std::move(file->slices), file->names, process.folds,
                                             file->is_complete(), has_card, failure_times));
}

}  // namespace vramtrace::analysis
