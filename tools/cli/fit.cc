// Finds the largest number with which a command fits.
#include "tracker/report/text/fit.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ranges>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/kept_files.h"
#include "tools/cli/preload.h"
#include "tools/cli/scratch.h"
#include "tools/cli/terminal.h"
#include "tools/cli/trial.h"
#include "tracker/common/base/size.h"
#include "tracker/common/format/trial.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::cli {
namespace {

using analysis::FitAnswer;

constexpr int kNothingFits = 1;
constexpr uint64_t kLeastBudget = 1 << 16;  // Less is a number that lacks its unit.
constexpr uint64_t kLargestBudget = uint64_t{1} << 48;
constexpr char kPlaceholder[] = "{}";

absl::Status ReadCount(const char* option, const std::optional<std::string>& text,
                       uint64_t& count) {
  const uint64_t most = analysis::NumberRange().most;
  if (!text || (absl::SimpleAtoi(*text, &count) && count != 0 && count <= most))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(option, ": '", *text, "' is not a whole number from 1 to ", most));
}

// It may have several lines, which Fail() would join.
int FailWithOutput(uint64_t number, const absl::Status& status) {
  std::fputs(absl::StrCat("vramtrace: with ", number, ", ", status.message(), "\n").c_str(),
             stderr);
  return kUsageError;
}

// Names those that `told` lacks, and adds them to it.
void SayFiles(const char* what, std::set<std::filesystem::path> files,
              std::set<std::filesystem::path>& told) {
  constexpr size_t kMostNamed = 8;
  std::erase_if(files, [&](const auto& file) { return !told.insert(file).second; });
  if (files.empty()) return;
  std::string text = absl::StrCat("vramtrace: ", what, ":\n");
  for (const std::filesystem::path& file : files | std::views::take(kMostNamed))
    absl::StrAppend(&text, "  ", report::Printable(file.string()), "\n");
  if (files.size() > kMostNamed)
    absl::StrAppend(&text, "  and ", files.size() - kMostNamed, " more\n");
  std::fputs(text.c_str(), stderr);
}

int PrintFit(analysis::FitSearch& search, bool as_json) {
  const FitAnswer answer = search.Answer();
  if (answer.kind == FitAnswer::kFlat || answer.kind == FitAnswer::kUnpredictable)
    return Fail(report::FitHeadline(answer, search.trials()));
  const std::string text =
      as_json ? report::FitToJson(answer, search.trials())
              : report::FitToText(answer, search.trials(), HasColour(STDOUT_FILENO));
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    return Fail(absl::StrCat("cannot write the answer: ", std::strerror(errno)));
  return answer.kind == FitAnswer::kNothingFits ? kNothingFits : 0;
}

}  // namespace

int Fit(const FitOptions& options, const std::vector<std::string>& command) {
  if (std::ranges::none_of(command,
                           [](auto& word) { return word.find(kPlaceholder) != word.npos; })) {
    return Fail(
        "give a command with {} where the number goes, as in: vramtrace fit -- python train.py "
        "--batch-size {}");
  }
  const uint64_t budget = options.budget ? ParseSize(*options.budget).value_or(0) : 0;
  if (budget != 0 && budget < kLeastBudget)
    return Fail("--budget: '" + *options.budget + "' is only " + FormatSize(budget) +
                "; give a unit, as in 16GB");
  if (options.budget && (budget == 0 || budget > kLargestBudget))
    return Fail("--budget: '" + *options.budget + "' is not a size such as 16GB or 512MiB");
  analysis::NumberRange range;
  uint64_t steps = format::kStepsBetweenPauses;
  for (const absl::Status& status :
       {ReadCount("--min", options.least, range.least),
        ReadCount("--max", options.most, range.most),
        ReadCount("--multiple-of", options.multiple_of, range.multiple_of),
        ReadCount("--min-steps", options.fewest_steps, steps), PreloadShim().status()}) {
    if (!status.ok()) return Fail(std::string(status.message()));
  }
  if (range.most - range.most % range.multiple_of < range.least)
    return Fail("--min, --max and --multiple-of leave no number to try");
  setenv(format::kTrialVariable, std::to_string(steps).c_str(), 1);
  // The program must run as it would by itself, with its steps in sight.
  for (const char* variable :
       {"VRAMTRACE_BUDGET", "VRAMTRACE_FIND_FOLDS", "VRAMTRACE_FOLD", "VRAMTRACE_FOLD_RANGE"})
    unsetenv(variable);
  if (budget != 0) setenv("VRAMTRACE_BUDGET", std::to_string(budget).c_str(), 1);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &children, nullptr);

  const InterruptDelay delay;
  KeptFiles kept;
  run::Loader loader;
  analysis::FitSearch search(range, budget);
  std::set<std::filesystem::path> told;
  while (const std::optional<uint64_t> number = search.Next()) {
    absl::StatusOr<ScratchFolder> scratch = ScratchFolder::Make("fit");
    if (!scratch.ok()) return Fail(std::string(scratch.status().message()));
    const std::filesystem::path folder = RunOfTrial(scratch->path());
    if (const absl::Status status = kept.AskToKeep(folder); !status.ok())
      return Fail(std::string(status.message()));
    std::vector<std::string> words = command;
    for (std::string& word : words)
      absl::StrReplaceAll({{kPlaceholder, absl::StrCat(*number)}}, &word);
    std::fputs(absl::StrCat("vramtrace: run ", search.trials().size() + 1, ", with ", *number, ": ")
                   .c_str(),
               stderr);
    FileGuard guard(folder, !options.is_untraced);
    absl::StatusOr<analysis::Trial> trial = RunTrial(loader, words, scratch->path(), guard);
    // Before anything is printed, since a closed pipe would end this process.
    KeptFiles::Undone undone;
    const absl::Status undoing = kept.Undo(folder, guard.made(), undone);
    if (!undoing.ok()) scratch->Keep();
    if (trial.ok()) {
      trial->number = *number;
      search.Add(std::move(*trial));
    }
    std::fprintf(stderr, "%s\n",
                 trial.ok() ? report::TrialText(search.trials().back()).c_str() : "no result");
    SayFiles("put back what it replaced or deleted", std::move(undone.restored), told);
    SayFiles("removed the checkpoints that it saved", std::move(undone.removed), told);
    if (!undoing.ok()) return Fail(std::string(undoing.message()));
    if (IsInterrupted()) return kUsageError;  // The signal takes effect as `delay` ends.
    if (!trial.ok()) return FailWithOutput(*number, trial.status());
    if (search.trials().back().device < 0 && budget == 0)
      return Fail(
          "the command used no card; to fit its CPU tensors, give --budget, such as --budget 4GB");
  }
  return PrintFit(search, options.as_json);
}

}  // namespace vramtrace::cli
