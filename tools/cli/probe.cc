#include "tools/cli/probe.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tools/cli/interrupt.h"
#include "tracker/analysis/pipeline/analyzer.h"
#include "tracker/read/records/reader.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;

// A first import of torch over a network can take minutes.
constexpr std::chrono::minutes kProbeTimeout(5);

// It must run on a Python that the tracker does not know, too.
constexpr std::string_view kPythonProbe = R"(import platform, sys

def say(name, value):
    sys.stdout.write("%s=%s\n" % (name, " ".join(str(value).split())))
    sys.stdout.flush()

say("python", platform.python_implementation() + " " + platform.python_version())
say("executable", sys.executable)
kept, devices = [], []
try:
    import torch
except Exception as error:
    is_absent = isinstance(error, ImportError) and getattr(error, "name", "torch") == "torch"
    say("torch_error", "" if is_absent else repr(error))
else:
    say("torch", torch.__version__)
    say("torch_cuda", torch.version.cuda or "")
    devices = ["cpu"] + ["cuda"] * torch.cuda.is_available()

    class Probe(torch.nn.Linear):
        pass

def probe_fold():
    for device in devices:
        try:
            kept.append(Probe(1024, 512, bias=False).to(device))
            say(device, "yes")
        except RuntimeError as error:
            say(device + "_error", error)

probe_fold()
kept  # The fold ends at the next line.
)";

// Returns why it did not exit with 0, or "".
std::string Await(pid_t child) {
  const auto deadline = std::chrono::steady_clock::now() + kProbeTimeout;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    usleep(10'000);
    if (IsInterrupted()) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      return "it was interrupted";
    }
    if (std::chrono::steady_clock::now() < deadline) continue;
    kill(child, SIGKILL);
    return absl::StrCat("it had not ended after ", kProbeTimeout.count(), " minutes");
  }
  if (WIFSIGNALED(status)) return absl::StrCat("it died: ", strsignal(WTERMSIG(status)));
  return status == 0 ? "" : absl::StrCat("it exited with ", WEXITSTATUS(status));
}

void ReadOutput(const fs::path& path, Probe& probe) {
  constexpr std::string_view kWarning = "vramtrace: ";
  std::ifstream output(path);
  std::string last;
  for (std::string line; std::getline(output, line);) {
    const size_t equals = line.find('=');
    if (line.starts_with(kWarning)) {
      probe.warnings.push_back(line.substr(kWarning.size()));
    } else if (equals != std::string::npos && equals < line.find(' ')) {
      probe.said[line.substr(0, equals)] = line.substr(equals + 1);
    } else if (!line.empty()) {
      last = line;
    }
  }
  if (!probe.failure.empty() && !last.empty()) absl::StrAppend(&probe.failure, ", saying: ", last);
}

void ReadRecording(const fs::path& folder, Probe& probe) {
  absl::StatusOr<analysis::Result> result = analysis::Analyzer().Report(folder);
  if (!result.ok() || result->processes.empty()) return;
  probe.result = std::move(result->processes.front());
  if (probe.result->folds.empty()) return;
  absl::StatusOr<format::Snapshot> snapshot =
      format::ReadSnapshot(fs::path(probe.result->folder) / probe.result->folds.back().snapshot);
  if (!snapshot.ok()) return;
  probe.info = snapshot->info;
  probe.cards = std::move(snapshot->cards);
}

Probe Run(std::vector<std::string> command, const fs::path& folder) {
  if (IsInterrupted()) return {};
  setenv("VRAMTRACE_OUTPUT", folder.c_str(), 1);
  const std::string output = folder.string() + ".txt";
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.failure = std::strerror(error)};
  Probe probe{.has_started = true, .failure = Await(child)};
  ReadOutput(output, probe);
  if (!IsInterrupted()) ReadRecording(folder, probe);
  return probe;
}

}  // namespace

std::string Probe::Said(const std::string& name) const {
  const auto found = said.find(name);
  return found != said.end() ? found->second : "";
}

const analysis::Finding* Probe::FindingOn(format::Device device) const {
  if (!result) return nullptr;
  for (const analysis::Finding& finding : result->findings) {
    if (finding.device == device && finding.bytes >= kProbeBytes &&
        finding.verdict != analysis::Verdict::kLibrary)
      return &finding;
  }
  return nullptr;
}

Probe ProbeDriver(const fs::path& scratch) {
  std::error_code ignored;
  unsetenv("VRAMTRACE_FOLD");
  return Run({fs::read_symlink("/proc/self/exe", ignored), "driver-probe"}, scratch / "driver");
}

Probe ProbePython(const std::string& python, const fs::path& scratch) {
  std::ofstream(scratch / "probe.py") << kPythonProbe;
  setenv("VRAMTRACE_FOLD", "probe_fold", 1);
  return Run({python, scratch / "probe.py"}, scratch / "python");
}

}  // namespace vramtrace::cli
