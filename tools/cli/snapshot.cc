// Asks a running process for a snapshot, through the control file that it has mapped.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/chunk.h"
#include "tracker/common/format/control.h"
#include "tracker/common/format/window.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;
using format::Control;

// A listener that has not so much as seen the request by then is not going to.
constexpr std::chrono::seconds kPatience(10);

template <class... Parts>
absl::Status Problem(pid_t pid, const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat("process ", pid, " ", parts...));
}

std::string ProcFile(pid_t pid, const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(absl::StrCat("/proc/", pid, "/", name)).rdbuf();
  return text.str();
}

// The letter of ps, or 0 if there is no such process.
char StateOf(pid_t pid) {
  const std::string stat = ProcFile(pid, "stat");
  const size_t end = stat.rfind(") ");
  return end != std::string::npos ? stat[end + 2] : '\0';
}

// The folder of the process's control file, or "".
fs::path FolderOf(pid_t pid) {
  const std::string maps = ProcFile(pid, "maps");
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    if (!absl::EndsWith(line, absl::StrCat("/", format::kControlFile))) continue;
    const fs::path folder = fs::path(std::string(line.substr(line.find('/')))).parent_path();
    // A process in a container has its own idea of that path.
    for (const fs::path& candidate :
         {folder, fs::path(absl::StrCat("/proc/", pid, "/root")) += folder}) {
      if (std::error_code ignored;
          fs::exists(candidate / format::kLogFile, ignored) ||
          fs::exists(format::WindowOf(candidate / format::kLogFile), ignored))
        return candidate;
    }
  }
  return {};
}

// The process itself if it is tracked, and otherwise those under it, as under `vramtrace run`.
void FindTracked(pid_t pid, const std::multimap<pid_t, pid_t>& children,
                 std::vector<std::pair<pid_t, fs::path>>& found) {
  if (fs::path folder = FolderOf(pid); !folder.empty()) {
    found.emplace_back(pid, std::move(folder));
    return;
  }
  for (auto [child, end] = children.equal_range(pid); child != end; ++child)
    FindTracked(child->second, children, found);
}

std::multimap<pid_t, pid_t> ChildrenByParent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    const std::string stat = pid > 0 ? ProcFile(pid, "stat") : "";
    if (const size_t end = stat.rfind(") "); end != std::string::npos)
      children.emplace(std::strtol(&stat[end + 3], nullptr, 10), pid);
  }
  return children;
}

absl::Status WhyNotTracked(pid_t pid) {
  if (StateOf(pid) == '\0' || StateOf(pid) == 'Z') return Problem(pid, "is not running");
  const std::string maps = ProcFile(pid, "maps");
  if (struct stat info{}; stat(absl::StrCat("/proc/", pid).c_str(), &info) == 0 &&
                          info.st_uid != geteuid() && maps.empty())
    return Problem(pid, "belongs to another user");
  if (absl::StrContains(maps, format::WindowOf(absl::StrCat("/", format::kLogFile))))
    return Problem(pid, "takes no requests: it has VRAMTRACE_LISTEN=0, or it is exiting");
  if (absl::StrContains(maps, "/libvramtrace.so"))
    return Problem(pid, "has allocated nothing yet, so there is nothing to take a snapshot of");
  return Problem(pid, "is not tracked; start it with: vramtrace run -- COMMAND");
}

absl::StatusOr<fs::path> Ask(pid_t pid, const fs::path& folder) {
  const fs::path path = folder / format::kControlFile;
  const Descriptor control_file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  // One that was truncated gets its size back, which makes the process's mapping good again.
  if (control_file.get() < 0 || ftruncate(control_file.get(), sizeof(Control)) != 0)
    return Problem(pid, "cannot be asked: ", path.string(), ": ", std::strerror(errno));
  void* mapped =
      mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, control_file.get(), 0);
  if (mapped == MAP_FAILED) return Problem(pid, "cannot be asked: ", std::strerror(errno));
  if (StateOf(pid) == 'T') return Problem(pid, "is stopped; resume it with kill -CONT");

  auto* const futexes = static_cast<Control*>(mapped);
  absl::Status truncated =
      Problem(pid, "could not answer, since ", path.string(), " was truncated; ask again");
  Control control{};
  if (!format::ChangeAndWake(&futexes->asked, FUTEX_OP_ADD, 1) ||
      !control_file.ReadAt(0, &control, sizeof control) ||
      !format::ChangeAndWake(&futexes->bell, FUTEX_OP_ADD, 1))
    return truncated;
  const uint32_t ticket = control.asked;
  auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (;;) {
    format::AwaitChange(&futexes->served, control.served, std::chrono::milliseconds(100));
    if (!control_file.ReadAt(0, &control, sizeof control) || ticket == 0 || control.asked < ticket)
      return truncated;
    if (control.served >= ticket) break;
    if (StateOf(pid) == '\0' || StateOf(pid) == 'Z')
      return Problem(pid, "ended before it answered");
    const auto now = std::chrono::steady_clock::now();
    if (control.accepted != control.served) deadline = now + kPatience;
    if (now > deadline) return Problem(pid, "did not answer");
  }
  const std::string file(control.file, strnlen(control.file, sizeof control.file));
  if (file.empty())
    return Problem(pid, "could not take a snapshot; its own standard error says why");
  return folder / fs::path(file).filename();
}

}  // namespace

int Snapshot(const std::string& pid_text) {
  pid_t pid = 0;
  const char* const end = pid_text.data() + pid_text.size();
  if (std::from_chars(pid_text.data(), end, pid).ptr != end || pid <= 0)
    return Fail("'" + pid_text + "' is not a process id");
  std::vector<std::pair<pid_t, fs::path>> tracked;
  FindTracked(pid, ChildrenByParent(), tracked);
  if (tracked.empty()) return Fail(std::string(WhyNotTracked(pid).message()));
  int status = 0;
  for (const auto& [process, folder] : tracked) {
    ProgressBar bar("waiting for the snapshot");
    const absl::StatusOr<fs::path> path = Ask(process, folder);
    bar.Stop();
    if (!path.ok()) status = Fail(std::string(path.status().message()));
    if (path.ok()) std::printf("%s\n", path->c_str());
  }
  return status;
}

}  // namespace vramtrace::cli
