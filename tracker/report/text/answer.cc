#include "tracker/report/text/answer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::report {
namespace {

using analysis::Answer;
using analysis::Finding;
using analysis::ProcessResult;

constexpr size_t kMostPeakParts = 4;
constexpr uint64_t kPeakPerPart = 50;  // A part is listed if it is 2% of the peak.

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
  if (!main->bytes_per_step && process.folds.size() < 2)
    return absl::StrCat(start, name, " keeps ", total, " after the only fold.");
  int64_t rate = main->bytes_per_step ? 0 : device.growth.value_or(0);
  for (const Finding& finding : process.findings) {
    if (main->bytes_per_step && finding.device == device.device &&
        finding.is_by_model_call == main->is_by_model_call)
      rate += finding.bytes_per_step.value_or(0);
  }
  const char* unit = !main->bytes_per_step    ? "fold"
                     : main->is_by_model_call ? "model call"
                                              : "step";
  const bool is_steady = main->bytes_per_step ? main->is_steady : device.is_steady;
  return absl::StrCat(start, name, " gains ", FormatSize(rate), is_steady ? " with each " : " a ",
                      unit, is_steady ? ", " : " on average, ", total, " so far.");
}

std::string PartText(const analysis::LiveGroup& part) {
  std::vector<std::string> roles;
  for (size_t role = 1; role < analysis::kRoleCount; ++role) {
    if (part.roles[role] > part.bytes / kPeakPerPart) {
      roles.push_back(absl::StrCat(analysis::PluralOf(static_cast<format::Role>(role)), " ",
                                   FormatSize(part.roles[role])));
    }
  }
  std::string who = part.owner;
  if (who.empty()) {
    who = part.site.file.empty()
              ? "other memory"
              : absl::StrCat("made at ", std::string(rules::BaseName(part.site.file)), ":",
                             part.site.line);
  }
  return roles.empty() ? who : absl::StrCat(who, ": ", absl::StrJoin(roles, ", "));
}

}  // namespace

std::optional<std::string> AnswerSentence(const ProcessResult& process, const Answer& answer) {
  if (!answer.is_of_run || answer.kind == Answer::kOom) return std::nullopt;
  if (answer.kind == Answer::kLeak) return LeakSentence(process, answer);
  if (answer.kind == Answer::kHeld) return "Held: " + HeldText(*answer.held);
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

const char* BlindnessText(const analysis::ProcessResult& process, analysis::Blindness blindness) {
  switch (blindness) {
    case analysis::Blindness::kLogLost:
      return "has an event log that cannot be read";
    case analysis::Blindness::kFileCut:
      return "has a file that is cut short";
    case analysis::Blindness::kGrowthUnknown:
      return "has no known growth, which needs the snapshots of its last two folds";
    case analysis::Blindness::kDrift:
      return "has totals that differ from its allocator's by more than the limit";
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
  const analysis::Release& release = *finding.release;
  const std::string file(rules::BaseName(release.built_at.file));
  return absl::StrCat(
      release.deleted_at != 0
          ? absl::StrCat("you deleted `", release.variable, "` at ", file, ":", release.deleted_at)
          : absl::StrCat("you let go of the `", release.variable, "` of ", file, ":",
                         release.built_at.line),
      ", but ", advice::HolderAtCut(finding.holders.empty() ? nullptr : &finding.holders.front()),
      " keeps ", FormatSize(finding.bytes), " of it.");
}

std::string PerStep(const Finding& finding) {
  return absl::StrCat(finding.is_by_model_call ? " a model call" : " a step",
                      finding.is_steady ? "" : " on average");
}

void PrintPeak(Page& page, const analysis::DeviceResult& device) {
  size_t shown = 0;
  for (const analysis::LiveGroup& part : device.peak_parts) {
    if (shown == kMostPeakParts || part.bytes < device.peak / kPeakPerPart) break;
    page.Wrapped(Sized(shown++ == 0 ? "at the peak" : "", part.bytes, kShortLabelWidth),
                 PartText(part));
  }
}

}  // namespace vramtrace::report
