#include "tools/cli/finish_run.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/terminal.h"
#include "tracker/recording/files.h"
#include "tracker/recording/liveness.h"
#include "tracker/recording/recording.h"
#include "tracker/report/printable.h"
#include "tracker/report/report.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;

// A very short command may end before the job's other ranks have started.
constexpr uint64_t kMicrosecondsToGather = 2'000'000;

// The processes that this run's command started. Under a second launcher, they number their ranks
// in their own way.
std::vector<fs::path> OwnProcesses(const fs::path& folder, const Job& job) {
  std::vector<fs::path> own;
  const std::string host = recording::ThisHost();
  for (const fs::path& path : recording::EntriesIfAny(folder)) {
    if (!path.filename().string().starts_with(host + "-")) continue;
    const absl::StatusOr<format::Process> process = format::ReadLogProcess(path / format::kLogFile);
    if (process.ok() && process->host == host &&
        (process->rank == job.rank || process->world_size != job.world_size))
      own.push_back(path);
  }
  return own;
}

void Print(const absl::StatusOr<analysis::Result>& result, const std::string& title) {
  if (!result.ok()) {
    Fail(std::string(result.status().message()));
    return;
  }
  std::fprintf(stderr, "\nvramtrace: %s\n\n%s", report::Printable(title).c_str(),
               report::ToText(*result, false, HasColour(STDERR_FILENO)).c_str());
}

// Returns the status that the gate calls for, as do the others below.
int PrintAll(const fs::path& folder, bool with_naming, const std::optional<Gate>& gate) {
  ProgressBar bar;
  recording::Reader reader({.progress = bar.progress()});
  if (with_naming) reader.NameAll(recording::EntriesIfAny(folder));
  const absl::StatusOr<analysis::Result> result = reader.Report(folder);
  bar.Stop();
  Print(result, "recorded in " + folder.string());
  if (!gate) return 0;
  if (!result.ok()) return kUsageError;
  const int verdict = gate->Conclude(Judge(*result, gate->rules), false);
  return result->unreadable.empty() ? verdict : kUsageError;
}

bool IsLast(const recording::Claim& claim, const Job& job) {
  for (;; usleep(50'000)) {
    const recording::Runs runs = recording::SurveyRuns(claim.folder());
    if (!runs.AreOver()) return false;
    const uint64_t now = recording::WallTime();
    if (runs.count >= job.world_size || now < runs.last_start ||
        now - runs.last_start > kMicrosecondsToGather)
      return true;
  }
}

// Only the last run to end applies the gate, or a launcher would kill the others for its status.
int FinishShared(const recording::Claim& claim, const Job& job, const std::optional<Gate>& gate,
                 bool has_failed) {
  const std::string folder = claim.folder();
  const std::string attempt = job.attempt > 0 ? "-" + std::to_string(job.attempt) : "";
  const std::string who =
      job.rank >= 0 ? "rank " + std::to_string(job.rank) : recording::ThisHost();
  const std::vector<fs::path> own = OwnProcesses(folder, job);
  recording::Reader reader;
  reader.NameAll(own);  // With no bar: a host's ranks share one terminal.
  // The launcher may now kill the other runs before any of them can report.
  const auto has_others = [&] {
    const recording::Runs runs = recording::SurveyRuns(folder, false);
    return runs.ended + runs.killed + 1 < runs.count;
  };
  if (has_failed && !own.empty() && claim.IsFirstTo("failed" + attempt) && has_others()) {
    Print(own.size() == 1 || job.rank < 0 ? reader.Report(own.front())
                                          : recording::Reader({.rank = job.rank}).Report(folder),
          who + " was the first to fail; its part of the report is:");
  }
  claim.End();
  if (IsLast(claim, job)) {
    const size_t count = recording::SurveyRuns(folder).count;
    if (claim.IsFirstTo("reported-" + std::to_string(count))) return PrintAll(folder, false, gate);
  } else if (claim.IsFirstTo("ended" + attempt)) {
    std::fprintf(stderr,
                 "vramtrace: %s has ended. The last to end prints the report, as does: vramtrace "
                 "report %s\n",
                 who.c_str(), folder.c_str());
  }
  return 0;
}

}  // namespace

// In a process of its own, so that nothing that goes wrong there changes the command's status.
int FinishRun(const recording::Claim& claim, const Job& job, const std::optional<Gate>& gate,
              bool has_failed) {
  if (!claim.is_shared()) claim.End();
  const pid_t child = fork();
  if (child <= 0) {
    std::signal(SIGPIPE, SIG_IGN);
    const int verdict = claim.is_shared() ? FinishShared(claim, job, gate, has_failed)
                                          : PrintAll(claim.folder(), true, gate);
    if (child == 0) _exit(verdict);
    return verdict;
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  const int verdict = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  if (verdict == 0 || verdict == kUsageError || verdict == kLeakFound) return verdict;
  claim.End();
  Fail("the report failed; the recording is in " + claim.folder().string());
  return gate ? kUsageError : 0;
}

}  // namespace vramtrace::cli
