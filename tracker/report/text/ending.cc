#include "tracker/report/text/ending.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/summary/summary.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/headlines.h"

namespace vramtrace::report {
namespace {

using analysis::LiveGroup;
using run::ProcessState;

constexpr uint64_t kOwnerBytesPerRole = 20;  // A smaller role would only lengthen the line.

std::string Headline(const analysis::ProcessResult& process, const std::string& who) {
  const analysis::LiveAtEnd& ending = *process.ending;
  const char* tense = ending.state == ProcessState::kRunning   ? "Live now"
                      : ending.state == ProcessState::kStopped ? "Live then"
                                                               : "Live at the end";
  return absl::StrCat(EndingHeadline(process, who), " ", tense,
                      ending.devices.empty() ? ": nothing." : ":");
}

void Groups(Page& page, const analysis::LiveAtEnd& ending, const std::vector<LiveGroup>& groups,
            const char* label, size_t most_rows) {
  uint64_t largest = 0;
  size_t rows = 0;
  const bool is_owner = &groups == &ending.owners;
  for (const LiveGroup& group : groups) {
    largest = std::max(largest, group.bytes);
    if (is_owner && group.owner.empty()) continue;
    if (!page.in_full() && (rows == most_rows || analysis::IsNegligible(group.bytes, largest)))
      continue;
    const std::string device =
        ending.devices.size() > 1 ? Left(format::DeviceName(group.device), 8) : "";
    page.Line(Shortened(absl::StrCat(Sized(rows++ == 0 ? label : "", group.bytes, kShortLabelWidth),
                                     device, is_owner ? OwnerText(group) : SiteText(group.site)),
                        kWidth));
  }
}

}  // namespace

std::string EndingHeadline(const analysis::ProcessResult& process, const std::string& who) {
  const analysis::LiveAtEnd& ending = *process.ending;
  const std::string place = PlaceText(ending.open_folds, process.folds.size());
  const char* state = analysis::HasNote<analysis::note::LogCut>(process.notes)
                          ? "'s log is cut short"
                      : ending.state == ProcessState::kStopped ? " ceased to be tracked"
                      : ending.state == ProcessState::kRunning ? " still runs"
                      : ending.state == ProcessState::kUnknown ? " was killed or still runs"
                      : ending.open_folds.empty() ? " was killed, crashed or called _exit()"
                                                  : " was killed or crashed";
  return absl::StrCat(who, state, place.empty() ? "" : " ", place, ", ", DurationText(ending.time),
                      " in.");
}

std::string DurationText(uint64_t microseconds) {
  const uint64_t seconds = microseconds / 1'000'000;
  if (seconds < 10) return absl::StrFormat("%.1f s", static_cast<double>(microseconds) / 1e6);
  if (seconds < 120) return absl::StrCat(seconds, " s");
  if (seconds < 3600) return absl::StrCat(seconds / 60, " min");
  return absl::StrFormat("%d h %02d min", seconds / 3600, seconds / 60 % 60);
}

std::string PlaceText(const std::vector<format::Fold>& open, size_t finished) {
  if (open.empty() || open.back().kind() == format::FoldKind::kWholeRun)
    return finished == 0 ? "" : absl::StrCat("after fold ", finished - 1);
  const std::string plain = absl::StrCat("fold ", open.back().id - 1);
  return absl::StrCat("in ", plain,
                      open.back().name == plain ? "" : " (" + Shortened(open.back().name, 24) + ")",
                      open.size() > 1 ? absl::StrCat(" and ", open.size() - 1, " more") : "");
}

std::string SiteText(const symbols::SourceFrame& site) {
  const std::string place = PlaceOf(site);
  return absl::StrCat(place.empty() ? "no stack" : place, "   ",
                      site.source.empty() ? site.function : site.source);
}

std::string OwnerText(const LiveGroup& group) {
  if (group.owner.empty()) return SiteText(group.site);
  std::vector<std::string> roles;
  for (size_t role = 1; role < analysis::kRoleCount; ++role) {
    if (group.roles[role] > group.bytes / kOwnerBytesPerRole)
      roles.push_back(absl::StrCat(analysis::kRoleNames[role], " ", FormatSize(group.roles[role])));
  }
  return absl::StrCat(group.owner, roles.empty() ? "" : ": ", absl::StrJoin(roles, ", "));
}

void PrintEnding(Page& page, const analysis::ProcessResult& process, const std::string& who,
                 size_t most_rows) {
  const analysis::LiveAtEnd& ending = *process.ending;
  page.Wrapped("", Headline(process, who), Style::kHeading);
  page.Line();
  if (ending.devices.empty()) return;
  for (const analysis::LiveDevice& device : ending.devices) {
    std::string remark = "in " + Count(device.blocks, "block");
    if (!process.folds.empty())
      absl::StrAppend(&remark, ", ", FormatSize(device.new_bytes),
                      " of it new since the last finished fold");
    if (device.reserved != 0)
      absl::StrAppend(&remark, "; ", FormatSize(device.reserved), " reserved");
    page.Line(Sized(format::DeviceName(device.device), device.bytes, kShortLabelWidth) + remark);
  }
  Groups(page, ending, ending.owners, "owned by", most_rows);
  Groups(page, ending, ending.sites, "made at", most_rows);
  page.Line("  These come from the log, which has no holders, so they have no verdict.",
            Style::kFaint);
  page.Line();
}

}  // namespace vramtrace::report
