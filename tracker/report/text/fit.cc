#include "tracker/report/text/fit.h"

#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

using analysis::FitAnswer;
using analysis::Trial;

namespace {

std::string StepsText(const analysis::Coverage& coverage) {
  return Count(coverage.steps, coverage.is_training ? "step" : "model call");
}

}  // namespace

std::string TrialText(const Trial& trial) {
  if (!trial.fits) return "ran out of memory";
  if (trial.is_idle) return "does not count, since no backward pass ran";
  return absl::StrCat("fits, with a peak of ", FormatSize(trial.peak), " on ",
                      format::DeviceName(trial.device),
                      trial.was_stopped ? " in " + StepsText(trial.coverage) : " in a whole run");
}

std::string FitHeadline(const FitAnswer& answer, const std::vector<Trial>& trials) {
  const std::string room = answer.budget != 0 ? FormatSize(answer.budget) : "the card";
  switch (answer.kind) {
    case FitAnswer::kConfirmed:
      if (answer.is_last_to_train) {
        return absl::StrCat(
            answer.largest, " fits in ", room, ". With ", *answer.smallest_failure,
            " the program does not train, as when a batch is larger than the data.");
      }
      if (const analysis::Coverage& seen = answer.basis->coverage;
          answer.basis->was_stopped && (seen.is_rising || seen.is_uneven)) {
        return absl::StrCat(answer.largest, " is the largest whose first ", StepsText(seen),
                            " fit in ", room, ". Later ones ", seen.is_rising ? "will" : "may",
                            " need more.");
      }
      return answer.is_at_most ? absl::StrCat(answer.largest, " fits in ", room,
                                              ", and is the largest that may be tried.")
                               : absl::StrCat(answer.largest, " is the largest that fits in ", room,
                                              ". A real run confirmed that it does.");
    case FitAnswer::kPredicted:
      return absl::StrCat("Predicted, and not confirmed: ", answer.largest,
                          " is the largest that fits in ", room, ". This machine has room for ",
                          FormatSize(answer.basis->room), ", and the largest run was of ",
                          answer.basis->number, ".");
    case FitAnswer::kNothingFits:
      return absl::StrCat("Nothing fits in ", room, ": even ", *answer.smallest_failure,
                          " ran out of memory. `vramtrace run` with that number says why.");
    case FitAnswer::kFlat: {
      const Trial* first = &trials[trials.size() - 2];
      const bool has_grown = answer.basis->peak > 2 * trials.front().peak;
      return absl::StrCat(
          has_grown ? "memory stops growing" : "memory does not grow",
          " with the number: ", first->number, " peaks at ", FormatSize(first->peak), " and ",
          answer.largest, " at ", FormatSize(answer.basis->peak),
          has_grown ? "; if that is all of the data, any number fits"
                    : "; check that the program's first training uses the argument with {}, and "
                      "has that much data");
    }
    case FitAnswer::kUnpredictable:
      break;
  }
  return absl::StrCat("the budget is more than this machine's ", FormatSize(answer.basis->room),
                      ", and these runs are too few or too unusual to predict from; ",
                      answer.largest, " fits here");
}

std::vector<std::string> FitCaveats(const FitAnswer& answer) {
  std::vector<std::string> caveats;
  if (answer.basis == nullptr) return caveats;
  const analysis::Coverage& coverage = answer.basis->coverage;
  if (!answer.basis->checked.is_faithful()) {
    caveats.emplace_back(
        "The model of PyTorch's allocator does not reproduce this program's runs, so a somewhat "
        "larger number may fit too.");
  }
  if (answer.kind == FitAnswer::kPredicted) {
    caveats.emplace_back(
        "Another card has another context and may choose other kernels. Leave it a few percent.");
  }
  if (!answer.basis->was_stopped) return caveats;
  caveats.push_back(
      absl::StrCat("Only the first ", StepsText(coverage),
                   " ran, so a validation pass or another model later on was not seen. "
                   "--min-steps runs more."));
  if (!coverage.is_training) {
    caveats.emplace_back("No backward pass ran. If the program trains later, that needs far more.");
  } else if (!coverage.has_updated) {
    caveats.emplace_back("No optimizer was seen to step. If one does later, its state needs more.");
  }
  if (coverage.is_rising) {
    caveats.emplace_back(
        "Memory was still rising, as it does with a cache or a leak. `vramtrace run` says which.");
  } else if (coverage.is_uneven) {
    caveats.emplace_back(
        "The steps differ in size, so a longer batch later on, or fragmentation, may need more. To "
        "be sure, put the longest batch first.");
  }
  return caveats;
}

std::string FitToText(const FitAnswer& answer, const std::vector<Trial>& trials, bool has_colour) {
  Page page(false, has_colour);
  page.Wrapped("", FitHeadline(answer, trials), Style::kHeading);
  for (const std::string& caveat : FitCaveats(answer)) page.Wrapped("note: ", caveat);
  return page.Take();
}

}  // namespace vramtrace::report
