// Says what will and will not be seen here. It goes by what the probes' recordings show, and not by
// version numbers.
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/preload.h"
#include "tools/cli/probe.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/terminal.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/notes.h"
#include "tracker/report/text/page.h"

namespace vramtrace::cli {
namespace {

namespace fs = std::filesystem;
using analysis::Finding;
using report::Style;

enum Grade : uint8_t {
  kFine,
  kAbsent,   // The machine lacks it, and other things work.
  kLimited,  // Some feature is lost.
  kBroken,   // Memory that a program uses here would not be seen.
};

class Chart {
 public:
  template <class... Parts>
  void Add(Grade grade, const std::string& subject, const Parts&... parts) {
    constexpr std::array<std::pair<const char*, Style>, 4> kGrades = {{{"ok", Style::kGood},
                                                                       {"none", Style::kFaint},
                                                                       {"limited", Style::kWarning},
                                                                       {"FAILED", Style::kBad}}};
    const auto [word, style] = kGrades[grade];
    page_.Wrapped(report::Left(word, 9) + report::Left(subject, 11), absl::StrCat(parts...));
    page_.Mark(word, style);
    is_broken_ |= grade == kBroken;
  }

  // Returns `is_seen`.
  bool Tell(bool is_seen, const std::string& what) {
    (is_seen ? seen_ : unseen_).push_back(what);
    return is_seen;
  }

  void AddWarnings(const Probe& probe) {
    std::vector<std::string> texts = probe.warnings;
    if (probe.result)
      std::ranges::move(report::NoteTexts(probe.result->notes), std::back_inserter(texts));
    for (const std::string& text : texts) {
      if (warned_.insert(text).second) Add(kLimited, "tracker", text);
    }
  }

  int Print() {
    page_.Line();
    if (!seen_.empty()) page_.Wrapped("Seen:     ", absl::StrJoin(seen_, "; ") + ".");
    if (!unseen_.empty()) page_.Wrapped("Not seen: ", absl::StrJoin(unseen_, "; ") + ".");
    if (std::fputs(page_.Take().c_str(), stdout) < 0 || std::fflush(stdout) != 0)
      return Fail(std::string("cannot write: ") + std::strerror(errno));
    return is_broken_ ? 1 : 0;
  }

 private:
  report::Page page_{true, HasColour(STDOUT_FILENO)};
  std::vector<std::string> seen_;
  std::vector<std::string> unseen_;
  std::set<std::string> warned_;
  bool is_broken_ = false;
};

void CheckFolder(Chart& chart) {
  struct statvfs disk = {};
  if (access(".", W_OK | X_OK) != 0 || statvfs(".", &disk) != 0) {
    chart.Add(kLimited, "folder", "You cannot write here (", std::strerror(errno),
              "), so give `run` another place with -o.");
    return;
  }
  const auto free = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
  const bool is_tight = free < int64_t{1} << 30;
  chart.Add(is_tight ? kLimited : kFine, "folder", "You can record here, with ", FormatSize(free),
            " free.", is_tight ? " Tracking stops if the disk fills: use -o or --max-log." : "");
}

void CheckCard(Chart& chart, const Probe& probe) {
  const bool has_own = !probe.cards.empty() && probe.cards.front().own >= 0;
  if (chart.Tell(has_own, "the ledger's figures by process")) {
    chart.Add(kFine, "NVML",
              "It gives each process's memory, so the ledger adds up to nvidia-smi.");
    return;
  }
  const std::string gap = probe.cards.empty() ? "" : probe.cards.front().gap;
  chart.Add(kLimited, "NVML", "The ledger has no figure for this process",
            gap.empty() ? "" : ": " + gap, gap.ends_with('.') ? "" : ".");
}

void CheckDriver(Chart& chart, const Probe& probe) {
  const std::string driver = probe.Said("driver");
  const std::string card = probe.Said("card").empty() ? "cuda:0" : probe.Said("card");
  if (chart.Tell(probe.FindingOn(0) != nullptr, "GPU memory from any library")) {
    chart.Add(kFine, "driver", "Tracked an allocation on ", card, " (", probe.Said("cards"),
              " visible; ", driver, ").");
    CheckCard(chart, probe);
  } else if (driver.empty()) {
    chart.Add(kAbsent, "driver", "There is no libcuda.so.1. CPU tensors are still tracked. In a ",
              "container, start it with access to the GPUs.");
  } else if (probe.Said("cards").empty()) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    chart.Add(kAbsent, "driver", "There is a ", driver,
              ", but no card to use: ", probe.failure.empty() ? probe.Said("error") : probe.failure,
              visible != nullptr ? absl::StrCat(" (CUDA_VISIBLE_DEVICES=", visible, ")") : "", ".");
  } else if (!probe.Said("error").empty()) {
    chart.Add(kLimited, "driver", "Could not try ", card,
              ", which may be full or busy: ", probe.Said("error"), ".");
  } else {
    chart.Add(kBroken, "driver", "An allocation on ", card, " was not seen (", driver, ")",
              probe.failure.empty() ? "" : ": " + probe.failure, ".");
  }
}

// Any probe that left a block has searched the native heap.
void CheckHeap(Chart& chart, const Probe& driver, const Probe& python) {
  const Probe& probe = driver.FindingOn(0) != nullptr ? driver : python;
  if (probe.FindingOn(0) == nullptr && probe.FindingOn(format::kCpu) == nullptr) return;
  if (chart.Tell(probe.info.native_gap.empty(), "holders in C++ and autograd")) {
    chart.Add(kFine, "heap", "The tracker may read the program's own memory.");
  } else {
    chart.Add(kLimited, "heap", "Holders outside Python cannot be read: ", probe.info.native_gap,
              ".");
  }
}

void CheckTorch(Chart& chart, const Probe& probe, bool has_card) {
  const std::string version = probe.Said("torch");
  if (version.empty()) {
    const std::string error = probe.Said("torch_error");
    chart.Tell(false, "PyTorch's tensors, with this Python");
    if (error.empty()) {
      chart.Add(kAbsent, "torch", "This Python has none. Name another with --python. Programs ",
                "that link LibTorch are tracked all the same.");
    } else {
      chart.Add(kLimited, "torch", "It cannot be imported: ", error);
    }
    return;
  }
  const Finding* finding = nullptr;
  for (const auto& [name, device, what] : {std::tuple("cpu", format::kCpu, "CPU tensors"),
                                           std::tuple("cuda", format::Device{0}, "CUDA tensors")}) {
    const std::string error = probe.Said(absl::StrCat(name, "_error"));
    if (chart.Tell(probe.FindingOn(device) != nullptr, what)) {
      finding = probe.FindingOn(device);
      chart.Add(kFine, "torch", "Tracked a tensor of ", version, " on ", name, ".");
    } else if (!probe.Said(name).empty()) {
      chart.Add(kBroken, "torch", "A tensor of ", version, " on ", name, " was not seen.");
    } else if (!error.empty()) {
      chart.Add(kLimited, "torch", "It could not make a tensor on ", name, ": ", error);
    } else if (has_card && device == 0) {
      const std::string cuda = probe.Said("torch_cuda");
      chart.Add(
          kLimited, "torch", version, " cannot use the card: it was built ",
          cuda.empty() ? "without CUDA." : "for CUDA " + cuda + ", which the driver may lack.");
    }
  }
  if (finding == nullptr || !probe.info.python_gap.empty()) return;
  const bool has_holder = !finding->holders.empty() && !finding->holders[0].steps.empty() &&
                          finding->holders[0].steps[0].references ==
                              std::vector{format::Reference{format::Reference::kGlobal, "kept"}};
  const bool has_shape = !finding->items.empty() && finding->items[0].shape == "float32[512, 1024]";
  for (const auto& [works, what] :
       {std::pair(has_holder, "the variables that hold tensors"),
        std::pair(finding->owner == "Probe", "the models that own them"),
        std::pair(has_shape, "their shapes")}) {
    if (!chart.Tell(works, what))
      chart.Add(kLimited, "torch", "With ", version, ", reports will lack ", what, ".");
  }
}

void CheckPython(Chart& chart, const std::string& name, const Probe& probe, bool has_card) {
  if (!probe.has_started) {
    chart.Add(kAbsent, "python", "There is none on the PATH. Name one with --python.");
    return;
  }
  const std::string version = probe.Said("python");
  if (!probe.failure.empty() || version.empty()) {
    chart.Add(kBroken, "python", name, " did not run a short script under the tracker",
              probe.failure.empty() ? "" : ": " + probe.failure, ".");
    return;
  }
  const bool has_fold = probe.result && probe.result->HasFolds();
  if (chart.Tell(has_fold && probe.info.python_gap.empty(), "Python's stacks and folds")) {
    chart.Add(kFine, "python", version, " at ", probe.Said("executable"));
  } else {
    chart.Add(kLimited, "python", version, " at ", probe.Said("executable"), " cannot be read",
              probe.info.python_gap.empty() ? ": only CPython 3.10 to 3.14 with the GIL can"
                                            : ": " + probe.info.python_gap,
              ". Its memory is still tracked, with native stacks.");
  }
  CheckTorch(chart, probe, has_card);
}

}  // namespace

int Doctor(const std::string& python) {
  Chart chart;
  const absl::StatusOr<fs::path> shim = PreloadShim();
  if (!shim.ok()) {
    chart.Add(kBroken, "tracker", shim.status().message());
    return chart.Print();
  }
  const char* temporary = std::getenv("TMPDIR");
  const fs::path parent = temporary != nullptr && *temporary != '\0' ? temporary : "/tmp";
  std::string scratch = parent / "vramtrace-doctor-XXXXXX";
  std::optional<InterruptDelay> delay(std::in_place);
  if (mkdtemp(scratch.data()) == nullptr)
    return Fail(absl::StrCat("cannot write in ", parent.string(), ": ", std::strerror(errno),
                             "; set TMPDIR"));
  for (const char* variable : {"VRAMTRACE_BUDGET", "VRAMTRACE_FOLD_RANGE", "VRAMTRACE_MAX_LOG"})
    unsetenv(variable);
  std::signal(SIGCHLD, SIG_DFL);

  ProgressBar bar("trying the driver");
  const Probe driver = ProbeDriver(scratch);
  bar.progress()->doing = "trying Python and torch";
  std::string name = python.empty() ? "python" : python;
  Probe interpreter = ProbePython(name, scratch);
  if (!interpreter.has_started && python.empty())
    interpreter = ProbePython(name = "python3", scratch);
  std::error_code ignored;
  fs::remove_all(scratch, ignored);
  bar.Stop();
  delay.reset();
  if (!interpreter.has_started && !python.empty())
    return Fail("--python: cannot run " + python + ": " + interpreter.failure);

  if (driver.result) {
    chart.Add(kFine, "tracker", "vramtrace " VRAMTRACE_VERSION " loads from ", shim->string());
    CheckDriver(chart, driver);
  } else {
    chart.Add(kBroken, "tracker", shim->string(), " recorded nothing",
              driver.failure.empty() ? "" : ": " + driver.failure, ".");
  }
  CheckPython(chart, name, interpreter, !driver.Said("cards").empty());
  CheckHeap(chart, driver, interpreter);
  CheckFolder(chart);
  chart.AddWarnings(driver);
  chart.AddWarnings(interpreter);
  return chart.Print();
}

}  // namespace vramtrace::cli
