// Runs the program with the shim preloaded. Its streams, signals and exit status stay its own.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tools/cli/commands.h"
#include "tools/cli/supervise.h"
#include "tracker/base/settings.h"
#include "tracker/base/size.h"
#include "tracker/format/chunk.h"
#include "tracker/recording/recording.h"
#include "tracker/report/report.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;

template <class... Parts>
absl::Status Problem(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

void Prepend(const char* variable, const std::string& value) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != '\0' ? value + ":" + old : value).c_str(), 1);
}

absl::Status PreloadShim() {
  std::error_code error;
  const fs::path shim =
      fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib/libvramtrace.so";
  if (!fs::exists(shim, error))
    return Problem(shim.string(), " is missing; it must be installed beside bin/");
  if (shim.string().find(':') != std::string::npos)
    return Problem("the loader cannot preload from a path with a colon: ", shim.string());
  // LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
  const bool has_space = shim.string().find(' ') != std::string::npos;
  if (has_space) Prepend("LD_LIBRARY_PATH", shim.parent_path());
  Prepend("LD_PRELOAD", has_space ? shim.filename() : shim);
  return absl::OkStatus();
}

// Makes the folder, and claims it with a file that says what was asked for.
absl::Status Claim(const fs::path& folder, const RunOptions& options) {
  std::error_code error;
  if (fs::exists(folder, error) &&
      !(fs::is_directory(folder, error) && fs::is_empty(folder, error))) {
    return Problem(folder.string(),
                   " already exists and is not an empty folder; give -o another, so that nothing "
                   "is overwritten");
  }
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) return Problem("cannot make the folder ", folder.string(), ": ", error.message());
  std::string records;
  format::Encode(
      format::Process{.fold_function = options.fold_function, .fold_range = options.fold_range},
      records);
  format::Encode(format::End{}, records);
  std::string file = format::EncodeHeader(format::FileKind::kLog);
  format::AppendChunk(records, file);
  const int failure = format::WriteWholeFile(file, folder / format::kRunFile);
  return failure == 0 ? absl::OkStatus()
                      : Problem("cannot write in ", folder.string(), ": ", std::strerror(failure));
}

void PrintReport(const fs::path& folder) {
  std::signal(SIGPIPE, SIG_IGN);
  recording::Reader reader;
  reader.NameAll(folder);
  const absl::StatusOr<analysis::Result> result = reader.Report(folder);
  if (!result.ok()) {
    Fail(std::string(result.status().message()));
    return;
  }
  std::fprintf(stderr, "\nvramtrace: recorded in %s\n\n%s", folder.c_str(),
               report::ToText(*result, false).c_str());
}

// In a process of its own, so that nothing that goes wrong there changes the exit status.
void PrintReportApart(const fs::path& folder) {
  const pid_t child = fork();
  if (child <= 0) PrintReport(folder);
  if (child == 0) _exit(0);
  if (int status = 0; child > 0 && waitpid(child, &status, 0) == child && status != 0) {
    Fail("the report failed; the recording is in " + folder.string());
  }
}

// A shell tells a program that was killed from one that exited, so this dies as the program did.
int EndAs(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(WTERMSIG(status), SIG_DFL);
  std::raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace

int Run(const RunOptions& options) {
  if (options.command.empty())
    return Fail("give the command to run, as in: vramtrace run -- python train.py");
  if (!options.max_log.empty() && !ParseSize(options.max_log)) {
    return Fail("--max-log: '" + options.max_log + "' is not a size such as 512MiB or 1.5g");
  }
  const char* inherited = std::getenv("VRAMTRACE_OUTPUT");
  const fs::path folder = !options.output.empty()                      ? options.output
                          : inherited != nullptr && *inherited != '\0' ? inherited
                                                                       : DefaultOutputName();
  std::error_code ignored;
  const bool existed = fs::exists(folder, ignored);
  absl::Status status = PreloadShim();
  if (status.ok()) status = Claim(folder, options);
  if (!status.ok()) return Fail(std::string(status.message()));

  setenv("VRAMTRACE_OUTPUT", fs::absolute(folder, ignored).c_str(), 1);
  for (const auto& [variable, value] : {std::pair("VRAMTRACE_FOLD", options.fold_function),
                                        std::pair("VRAMTRACE_FOLD_RANGE", options.fold_range),
                                        std::pair("VRAMTRACE_MAX_LOG", options.max_log)}) {
    if (!value.empty()) setenv(variable, value.c_str(), 1);
  }
  if (options.finds_no_folds) setenv("VRAMTRACE_FIND_FOLDS", "0", 1);
  const absl::StatusOr<int> ended = RunToEnd(options.command);
  if (!ended.ok()) {
    fs::remove(folder / format::kRunFile, ignored);
    if (!existed) fs::remove(folder, ignored);
    return Fail(std::string(ended.status().message()));
  }
  PrintReportApart(folder);
  return EndAs(*ended);
}

}  // namespace vramtrace::cli
