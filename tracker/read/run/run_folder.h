// How `run` takes a folder, alone or as one of the many that a job's launcher starts.
//
//   DIR/run.vrt              the options; for a `run` that is alone, also who it is
//   DIR/job-NAME/rank-N.vrt  who each `run` of a job is
//
// Each is a log with a Process, and an End once that `run`'s command has ended.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "tracker/common/base/job.h"
#include "tracker/common/format/records.h"

namespace vramtrace::run {

// The `run` commands that have taken a folder.
struct Runs {
  size_t count = 0;
  size_t ended = 0;    // Their commands have.
  size_t killed = 0;   // They are gone, and their commands may or may not be.
  size_t running = 0;  // On this host. The rest are on others.
  uint64_t last_start = 0;

  bool HaveAllEnded() const { return count != 0 && ended == count; }
  bool AreOver() const { return ended + killed == count; }
};

// With `until_busy`, it stops at the first that is not over.
Runs SurveyRuns(const std::filesystem::path& folder, bool until_busy = true);

class Claim {
 public:
  // Makes the folder if need be. It must be empty, or this job's with no `run` of this rank. If
  // `folder` is empty, it finds a new name that the job's other ranks will find too. `options` has
  // those that run.vrt records.
  static absl::StatusOr<Claim> Make(const std::filesystem::path& folder, const Job& job,
                                    const format::Process& options);

  const std::filesystem::path& folder() const { return folder_; }
  bool is_shared() const { return !job_folder_.empty(); }

  // For a command that could not start.
  void Withdraw() const;

  void End() const;

  // True for just one of the job's runs that ask with this `deed`.
  bool IsFirstTo(const std::string& deed) const;

 private:
  absl::Status TakeAlone();
  absl::Status TakeShared(const Job& job);

  std::filesystem::path folder_;
  std::filesystem::path job_folder_;
  std::filesystem::path file_;
  format::Process self_;
  bool is_folder_new_ = false;
};

}  // namespace vramtrace::run
