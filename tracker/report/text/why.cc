#include "tracker/report/text/why.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/ending.h"
#include "tracker/report/text/finding.h"
#include "tracker/report/text/path.h"

namespace vramtrace::report {
namespace {

using analysis::Path;
using analysis::Verdict;

std::string Answer(const analysis::Why& why) {
  if (why.object_holders == 0) return "is held by nothing but this call.";
  switch (why.finding.verdict) {
    case Verdict::kCollectable:
      return "is held only by garbage, which gc.collect() frees.";
    case Verdict::kLeaked:
      return "has leaked: no variable reaches it, and gc.collect() cannot free it.";
    case Verdict::kUnknown:
      return "has a holder that could not be found.";
    default:
      return why.object_holders == 1 && !why.has_more
                 ? "has one holder."
                 : absl::StrCat("has ", why.has_more ? "at least " : "", why.object_holders,
                                " holders.");
  }
}

void PrintPath(Page& page, const Path& path, const char* label, size_t width) {
  for (size_t i = 0; i < path.steps.size(); ++i) {
    const bool closes = path.kind == Path::kCycle && i + 1 == path.steps.size();
    page.Line(absl::StrCat(FindingLabel(i == 0 ? label : ""),
                           Left(Branch(i) + Spelling(path.steps[i]), width),
                           closes ? "   back to " : "   ", TargetText(path.steps[i])));
  }
}

}  // namespace

std::string ToText(const analysis::Why& why) {
  const analysis::Finding& finding = why.finding;
  Page page(false);
  const std::string size = absl::StrCat(", with ", FormatSize(static_cast<int64_t>(finding.bytes)),
                                        " on ", format::DeviceName(finding.device), ",");
  page.Line(absl::StrCat("This ", finding.what, finding.bytes != 0 ? size : "", " ", Answer(why)));
  size_t width = 0;
  for (const Path& path : finding.holders) {
    for (size_t i = 0; i < path.steps.size(); ++i)
      width = std::max(width, std::min(Columns(Spelling(path.steps[i])) + 2 * i, kWidth / 2));
  }
  for (size_t i = 0; i < finding.holders.size(); ++i) {
    const Path& path = finding.holders[i];
    if (i == why.object_holders) page.Line("Its memory is held without it too.");
    const bool is_first = i == 0 || i == why.object_holders;
    PrintPath(page, path,
              path.kind == Path::kCycle ? "cycle"
              : is_first                ? "held by"
                                        : "and by",
              width);
  }
  if (why.has_more) page.Line(FindingLabel("and by") + "more");
  const auto site = std::find_if(finding.stack.begin(), finding.stack.end(),
                                 [](const symbols::SourceFrame& frame) { return frame.is_user; });
  if (site != finding.stack.end()) {
    page.Line(FindingLabel("made at") + SiteText(*site));
  }
  for (const std::string& remark : finding.remarks) page.Wrapped(FindingLabel("note"), remark);
  return page.Take();
}

}  // namespace vramtrace::report
