#include "tracker/read/run/run_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/process_state.h"

namespace vramtrace::run {
namespace {

namespace fs = std::filesystem;

// Where names repeat, a job that lacks this rank and began longer ago than this is an earlier one.
constexpr uint64_t kMostMicrosecondsLate = uint64_t{15} * 60'000'000;

std::string Contents(const format::Process& process, bool has_ended) {
  std::string records;
  format::Encode(process, records);
  if (has_ended) format::Encode(format::End{}, records);
  std::string file = format::EncodeHeader(format::FileKind::kLog);
  format::AppendChunk(records, file);
  return file;
}

// Returns 0 or an errno. Of many hosts that try at once, one succeeds, also over NFS.
int CreateNew(const fs::path& path, std::string_view bytes) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0) return errno;
  errno = ENOSPC;
  const bool is_written = std::cmp_equal(write(fd, bytes.data(), bytes.size()), bytes.size());
  if (close(fd) == 0 && is_written) return 0;
  const int error = errno;
  unlink(path.c_str());
  return error;
}

absl::Status Taken(const fs::path& folder, const std::string& how) {
  return absl::AlreadyExistsError(
      absl::StrCat(folder.string(), " ", how, "; give -o another, so that nothing is overwritten"));
}

absl::Status NotEmpty(const fs::path& folder) {
  return Taken(folder, "already exists and is not an empty folder");
}

absl::Status Written(int error, const fs::path& folder) {
  if (error == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write in ", folder.string(), ": ", std::strerror(error)));
}

bool IsJobFolder(const fs::path& path) {
  return path.filename().string().starts_with("job-") && IsFolder(path) &&
         !Exists(path / format::kLogFile);
}

std::vector<fs::path> RunFiles(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& entry : EntriesIfAny(folder)) {
    if (!IsJobFolder(entry)) continue;
    for (const fs::path& file : EntriesIfAny(entry)) {
      if (file.extension() == ".vrt") files.push_back(file);
    }
  }
  if (files.empty() && Exists(folder / format::kRunFile)) return {folder / format::kRunFile};
  return files;
}

}  // namespace

Runs SurveyRuns(const fs::path& folder, bool until_busy) {
  const std::vector<fs::path> files = RunFiles(folder);
  Runs runs{.count = files.size()};
  for (const fs::path& file : files) {
    // One that cannot be read may be in the middle of its first write.
    const absl::StatusOr<format::LogSummary> log = format::ReadLogSummary(file);
    const ProcessState state = !log.ok()            ? ProcessState::kUnknown
                               : log->is_complete() ? ProcessState::kExited
                                                    : StateOf(log->process);
    if (log.ok()) runs.last_start = std::max(runs.last_start, log->process.start_time);
    runs.ended += state == ProcessState::kExited ? 1 : 0;
    runs.killed += state == ProcessState::kKilled ? 1 : 0;
    runs.running += state == ProcessState::kRunning ? 1 : 0;
    if (until_busy && state != ProcessState::kExited && state != ProcessState::kKilled) break;
  }
  return runs;
}

absl::StatusOr<Claim> Claim::Make(const fs::path& folder, const Job& job,
                                  const format::Process& options) {
  if (folder.empty()) {
    if (job.name.empty() || (job.world_size == 0 && !job.is_name_unique))
      return Make(DefaultOutputName(), {}, options);
    for (int number = 1;; ++number) {
      absl::StatusOr<Claim> claim = Make(
          absl::StrCat("vramtrace-job-", job.name, number > 1 ? absl::StrCat("-", number) : ""),
          job, options);
      if (!absl::IsAlreadyExists(claim.status())) return claim;
    }
  }
  if (Exists(folder) && !IsFolder(folder)) return NotEmpty(folder);
  Claim claim;
  claim.folder_ = folder;
  claim.self_ = options;
  claim.self_.pid = getpid();
  claim.self_.host = ThisHost();
  claim.self_.start_time = WallTime();
  std::error_code error;
  claim.is_folder_new_ = fs::create_directories(folder, error);
  if (claim.is_folder_new_) fs::permissions(folder, fs::perms::owner_all, error);
  if (error && !IsFolder(folder)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot make the folder ", folder.string(), ": ", error.message()));
  }
  absl::Status status = job.name.empty() ? claim.TakeAlone() : claim.TakeShared(job);
  if (!status.ok()) return status;
  return claim;
}

absl::Status Claim::TakeAlone() {
  std::error_code ignored;
  if (!fs::is_empty(folder_, ignored)) return NotEmpty(folder_);
  file_ = folder_ / format::kRunFile;
  const int error = CreateNew(file_, Contents(self_, false));
  return error == EEXIST ? NotEmpty(folder_) : Written(error, folder_);
}

absl::Status Claim::TakeShared(const Job& job) {
  // Every rank makes the job's folder before anything else, so whoever sees anything else of this
  // job finds that too.
  job_folder_ = folder_ / ("job-" + job.name);
  std::error_code ignored;
  const bool is_empty = fs::is_empty(folder_, ignored);
  if (!is_empty && !IsFolder(job_folder_)) return NotEmpty(folder_);
  if (mkdir(job_folder_.c_str(), 0700) != 0 && errno != EEXIST) return Written(errno, folder_);
  const absl::StatusOr<format::Process> first = format::ReadLogProcess(folder_ / format::kRunFile);
  if (!job.is_name_unique && job.attempt == 0 && first.ok() &&
      first->start_time + kMostMicrosecondsLate < self_.start_time)
    return Taken(folder_, "holds an earlier job");

  self_.rank = job.rank;
  self_.world_size = job.world_size;
  std::string name = absl::StrCat("rank-", job.rank);
  if (job.rank < 0) name = absl::StrCat(self_.host, "-", self_.pid);
  if (job.attempt > 0) absl::StrAppend(&name, "-restart-", job.attempt);
  std::replace(name.begin(), name.end(), '/', '_');
  file_ = job_folder_ / (name + ".vrt");
  const int error = CreateNew(file_, Contents(self_, false));
  if (error == EEXIST)
    return Taken(folder_, absl::StrCat("already holds a run of rank ", job.rank));
  if (error != 0 || first.ok()) return Written(error, folder_);
  return Written(format::WriteWholeFile(Contents(self_, true), folder_ / format::kRunFile),
                 folder_);
}

void Claim::Withdraw() const {
  std::error_code ignored;
  fs::remove(file_, ignored);
  if (is_shared() && fs::remove(job_folder_, ignored))
    fs::remove(folder_ / format::kRunFile, ignored);
  if (is_folder_new_) fs::remove(folder_, ignored);
}

// If this fails, readers on this host still see that the process is gone.
void Claim::End() const { format::WriteWholeFile(Contents(self_, true), file_); }

bool Claim::IsFirstTo(const std::string& deed) const {
  return CreateNew(job_folder_ / deed, "") != EEXIST;
}

}  // namespace vramtrace::run
