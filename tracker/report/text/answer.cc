#include "tracker/report/text/answer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/report/text/ending.h"

namespace vramtrace::report {
namespace {

using analysis::Answer;
using analysis::Finding;
using analysis::ProcessResult;

// For each of its periods.
int64_t RateOf(const Finding& finding) {
  if (finding.is_by_item) return static_cast<int64_t>(finding.evidence.bytes_per_item);
  return finding.bytes_per_step.value_or(finding.bytes_per_fold.value_or(0));
}

bool IsSteady(const Finding& finding) { return finding.is_steady || finding.is_by_item; }

std::string LeakSentence(const ProcessResult& process, const Answer& answer) {
  const analysis::DeviceResult& device = *answer.device;
  const std::string name = format::DeviceName(device.device);
  const std::string total = FormatSize(answer.bytes);
  const Finding* main = nullptr;
  bool is_sure = false;
  for (const Finding& finding : process.findings) {
    if (finding.device != device.device || !finding.is_fault()) continue;
    if (main == nullptr || FaultyBytes(finding, process) > FaultyBytes(*main, process))
      main = &finding;
    // What piles up is counted in bytes, but that nothing holds it rests on the graph.
    is_sure |= finding.piles_up() || finding.confidence != analysis::Confidence::kWeak;
  }
  const std::string start = is_sure ? "Leak: " : "Perhaps a leak: ";
  if (main == nullptr)
    return absl::StrCat("Leak: ", name, " gains ", FormatSize(device.growth.value_or(0)),
                        device.is_steady ? " with each fold." : " a fold on average.");
  if (!main->piles_up())
    return absl::StrCat(start, total, " on ", name, " can no longer be freed.");
  if (process.look) {
    int64_t gained = 0;
    for (const Finding& finding : process.findings)
      gained += finding.device == device.device && finding.piles_up()
                    ? finding.bytes_gained.value_or(0)
                    : 0;
    return absl::StrCat(start, name, " gained ", FormatSize(gained), " in the ",
                        DurationText(process.look->watched), " that it was watched, ", total,
                        " so far.");
  }
  if (!main->bytes_per_step && process.folds.size() < 2)
    return absl::StrCat(start, name, " keeps ", total, " after the only ", process.fold_word, ".");

  int64_t rate = main->bytes_per_step ? 0 : device.growth.value_or(0);
  for (const Finding& finding : process.findings) {
    if (main->bytes_per_step && finding.bytes_per_step && finding.device == device.device &&
        finding.period == main->period)
      rate += RateOf(finding);
  }
  const bool is_steady = main->bytes_per_step ? IsSteady(*main) : device.is_steady;
  return absl::StrCat(start, name, " gains ", FormatSize(rate),
                      is_steady ? " with each " + main->period : Per(main->period, false), ", ",
                      total, " so far.");
}

std::string LookSentence(const ProcessResult& process, const Answer& answer) {
  std::string start = process.look->watched == 0
                          ? "Unknown: one look cannot tell what piles up."
                          : "Unknown: no leak was seen in the " +
                                DurationText(process.look->watched) + " that it was watched.";
  if (const auto pile = std::ranges::find_if(process.findings, &Finding::piles_up);
      pile != process.findings.end()) {
    start = absl::StrCat("Unknown: ", FormatSize(pile->bytes), " has piled up on ",
                         format::DeviceName(pile->device),
                         ", which is too little to call a leak. Watch for longer.");
  }
  if (answer.device == nullptr) return start;
  uint64_t held = 0;
  for (const Finding& finding : process.findings)
    held += finding.device == answer.device->device ? finding.bytes : 0;
  return absl::StrCat(start, " ", format::DeviceName(answer.device->device), " holds ",
                      FormatSize(held), ".");
}

}  // namespace

std::optional<std::string> AnswerSentence(const ProcessResult& process, const Answer& answer) {
  if (!answer.is_of_run || answer.kind == Answer::kOom) return std::nullopt;
  if (answer.kind == Answer::kLeak) return LeakSentence(process, answer);
  if (answer.kind == Answer::kHeld) return "Held: " + HeldText(*answer.held);
  if (process.look) return LookSentence(process, answer);
  if (answer.blindness) {
    return absl::StrCat("Unknown: no leak was seen, but the process ",
                        BlindnessText(process, *answer.blindness), ".");
  }
  if (answer.kind == Answer::kUnknown)
    return "Unknown: no leak was seen, but the holders of " + FormatSize(answer.bytes) +
           " could not be read.";
  if (answer.device == nullptr) return std::nullopt;
  return absl::StrCat("No leak. ", format::DeviceName(answer.device->device), " peaked at ",
                      FormatSize(answer.device->peak), ".");
}

std::string BlindnessText(const analysis::ProcessResult& process, analysis::Blindness blindness) {
  switch (blindness) {
    case analysis::Blindness::kLogLost:
      return "has an event log that cannot be read";
    case analysis::Blindness::kFileCut:
      return "has a file that is cut short";
    case analysis::Blindness::kGrowthUnknown:
      return "has no known growth, which needs the snapshots of its last two folds";
    case analysis::Blindness::kDrift:
      return "has totals that differ from its allocator's by more than the limit";
    case analysis::Blindness::kOpaquePool:
      return absl::StrCat("has ", FormatSize(OpaquePoolOf(process)->bytes), " in ",
                          OpaquePoolOf(process)->name,
                          "'s own pool, and what is in that cannot be seen");
    case analysis::Blindness::kNotEnded:
      break;
  }
  switch (process.ending ? process.ending->state : run::ProcessState::kUnknown) {
    case run::ProcessState::kRunning:
      return "still runs";
    case run::ProcessState::kKilled:
      return "was killed, crashed or called _exit()";
    case run::ProcessState::kUnknown:
      return "was killed or still runs";
    default:
      return "was not tracked to its end";
  }
}

std::string HeldText(const Finding& finding) {
  const analysis::LetGo& let_go = *finding.let_go;
  const std::string file(rules::BaseName(let_go.built_at.file));
  const std::string built =
      file.empty() ? "" : absl::StrCat(" of ", file, ":", let_go.built_at.line);
  return absl::StrCat(
      let_go.deleted_at != 0
          ? absl::StrCat("you deleted `", let_go.variable, "` at ", file, ":", let_go.deleted_at)
      : let_go.variable.empty()
          ? absl::StrCat("you are done with the ", finding.owner.empty() ? "model" : finding.owner,
                         built)
          : absl::StrCat("you let go of the `", let_go.variable, "`", built),
      ", but ", advice::HolderAtCut(finding.holders.empty() ? nullptr : &finding.holders.front()),
      " keeps ", FormatSize(finding.bytes), " of it.");
}

std::string Per(const std::string& period, bool is_steady) {
  return absl::StrCat(period.starts_with('e') ? " an " : " a ", period,
                      is_steady ? "" : " on average");
}

std::string RateText(const Finding& finding) {
  return RateOf(finding) != 0 ? Signed(RateOf(finding)) + Per(finding.period, IsSteady(finding))
                              : "";
}

}  // namespace vramtrace::report
