#include "tracker/report/text/path.h"

#include "absl/strings/str_cat.h"

namespace vramtrace::report {

std::string TargetText(const analysis::PathStep& step) {
  std::string text = analysis::Spelling(step.target);
  const auto add = [&](const auto&... parts) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", parts...);
  };
  if (step.source.kind == analysis::StepSource::kOmitted) {
    add(step.repeats, " more steps");
  } else if (step.repeats != 0) {
    add("after ", step.repeats, " more ",
        step.EndsWith(analysis::Reference::kNextFunction) ? "autograd node" : "such step",
        step.repeats > 1 ? "s" : "");
  }
  if (step.items) add(*step.items, *step.items == 1 ? " item" : " items");
  if (step.is_on_other_thread) add("on another thread");
  return step.is_doubtful ? text + " (perhaps an old pointer)" : text;
}

}  // namespace vramtrace::report
