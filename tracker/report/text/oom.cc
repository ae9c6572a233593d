#include "tracker/report/text/oom.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tracker/analysis/advice/oom_advice.h"
#include "tracker/analysis/leaks/layers.h"
#include "tracker/analysis/sites/sites.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/answer.h"
#include "tracker/report/text/finding.h"
#include "tracker/report/text/headlines.h"
#include "tracker/report/text/ledger.h"
#include "tracker/report/text/path.h"

namespace vramtrace::report {
namespace {

using analysis::Cause;
using analysis::OomResult;
using analysis::Remedy;

constexpr size_t kMostRows = 3;
// To keep to a screen, a row is left out below these parts of the working set, or of the first row.
constexpr uint64_t kWorkingSetPerRow = 100;
constexpr uint64_t kFirstFindingPerSecond = 4;
constexpr uint64_t kFirstPinPerOther = 20;
// A remedy that frees a little buys little, where the work takes this much of the device.
constexpr double kNearlyFull = 0.8;

struct Words {
  const char* because;
  const char* without;
};
constexpr std::array<Words, analysis::kCauseNames.size()> kWords = {{
    {"garbage had not been collected", "after gc.collect()"},
    {"memory has leaked", "without the leaked memory"},
    {"earlier folds' memory is still held", "without earlier folds' leftovers"},
    {"libraries' workspaces took the room", "without libraries' workspaces"},
    {"another allocator in the process has the memory", "without other allocators' memory"},
    {"another process has the memory", "without the other processes"},
    {"the free memory is in fragments", "without fragmentation"},
    {"the work needs more than there is", ""},
}};

const Words& WordsFor(Cause cause) { return kWords[static_cast<size_t>(cause)]; }

// A cell and a test are known by their names, and the rest by their numbers.
std::string PlaceOfFailure(const OomResult& oom) {
  if (oom.fold_word == "cell" || oom.fold_word == "test") return oom.fold_name;
  return absl::StrCat(oom.fold_word, " ", *oom.fold);
}

std::string InReadersWords(const OomResult& oom, const char* text) {
  const bool is_one_model = !oom.fold && !oom.findings.empty() && oom.findings.front().let_go;
  return absl::StrReplaceAll(
      text, {{"earlier folds'",
              is_one_model ? "an earlier model's" : "earlier " + oom.fold_word + "s'"}});
}

void Places(Page& page, std::string start, const std::vector<symbols::SourceFrame>& stack,
            size_t most) {
  const size_t indent = Columns(start);
  size_t count = 0;
  for (const symbols::SourceFrame& frame : stack) {
    if (!frame.is_user || (++count > most && !page.in_full())) continue;
    page.Line(std::exchange(start, Left("", indent)) + PlaceAndSource(frame, indent));
  }
  if (count == 0) page.Line(start + (stack.empty() ? "" : PlaceAndSource(stack.front(), indent)));
}

void Request(Page& page, const OomResult& oom, bool is_brief) {
  const format::Oom& record = oom.record;
  Places(
      page,
      record.requested != 0 ? Sized("request", record.requested) : Figure("request", "not known"),
      oom.stack, is_brief ? 1 : kMostRows);
  if (record.free < 0) return;
  if (record.total < 0) return page.Line(Sized("free", record.free) + "on the device");
  constexpr std::array kLimits = {"", "the budget of ", "the allowed "};
  page.Line(absl::StrCat(Sized("free", record.free), "of ",
                         kLimits[std::min<size_t>(static_cast<size_t>(record.limit), 2)],
                         FormatSize(record.total), ", so ",
                         FormatSize(static_cast<int64_t>(oom.needed) - record.free), " short",
                         oom.ahead ? " for this request alone" : ""));
}

// The three that people try first are answered even where there is nothing to remove, unless
// the file is PyTorch's and cannot tell.
void Arithmetic(Page& page, const OomResult& oom, bool is_imported) {
  const uint64_t piled = analysis::IsPileUp(oom) ? analysis::PiledBytes(oom) : 0;
  page.Line(Sized("in use", oom.working_bytes - std::min(piled, oom.working_bytes)) +
            (is_imported ? "by tensors" : "by the work itself"));
  const char* label = "would it fit";
  if (piled != 0) {
    page.Line(Sized(std::exchange(label, ""), piled) + "yes  without what has piled up");
    page.Mark("yes", Style::kGood);
  }
  for (size_t i = 0; i < static_cast<size_t>(Cause::kWorkingSet); ++i) {
    const auto cause = static_cast<Cause>(i);
    const auto found = std::find_if(oom.remedies.begin(), oom.remedies.end(),
                                    [&](const Remedy& remedy) { return remedy.cause == cause; });
    if (is_imported && cause != Cause::kFragmentation) continue;
    const bool is_tried_first = cause == Cause::kCollectable ||
                                (cause == Cause::kRetained && piled == 0) ||
                                (cause == Cause::kFragmentation && oom.record.device >= 0);
    if (found == oom.remedies.end() && !is_tried_first) continue;
    const Remedy remedy = found != oom.remedies.end() ? *found : Remedy{cause};
    page.Line(absl::StrCat(Sized(std::exchange(label, ""), remedy.bytes),
                           remedy.fits ? "yes" : "no ", "  ", RemedyText(oom, cause)));
    if (remedy.fits) page.Mark("yes", Style::kGood);
  }
  if (oom.needs_several) page.Line(Left("", kTextColumn) + "yes  without all of these");
}

std::string RoleName(format::Role role) {
  return absl::StrReplaceAll(analysis::kRoleNames[static_cast<size_t>(role)], {{"_", " "}});
}

// Sums the parts under the name that `name_of` gives, and prints the largest. "" leaves one out.
template <class NameOf>
void Breakdown(Page& page, std::string label, const OomResult& oom, NameOf name_of) {
  std::map<std::string, uint64_t> sums;
  for (const analysis::WorkingPart& part : oom.working_set) sums[name_of(part)] += part.bytes;
  sums.erase("");
  const auto rows = analysis::LargestFirst(sums);
  for (size_t i = 0; i < rows.size() && (page.in_full() || i <= kMostRows); ++i) {
    if (!page.in_full() && rows[i].second < oom.working_bytes / kWorkingSetPerRow) break;
    page.Line(Sized(std::exchange(label, ""), rows[i].second) + rows[i].first);
  }
}

void WorkingSet(Page& page, const OomResult& oom) {
  using Part = analysis::WorkingPart;
  Breakdown(page, "by role", oom, [](const Part& part) {
    if (part.role == format::Role::kUnknown && part.model.empty()) return std::string();
    return RoleName(part.role) + (part.model.empty() ? "" : " of " + part.model);
  });
  Breakdown(page, "by layer", oom, [](const Part& part) {
    if (part.layer.empty()) return std::string();
    return (part.model.empty() ? "" : part.model + ".") + analysis::KindOfLayer(part.layer);
  });
  const bool has_layers =
      std::ranges::any_of(oom.working_set, [](const Part& part) { return !part.layer.empty(); });
  Breakdown(page, has_layers ? "in no layer" : "by line", oom, [](const Part& part) {
    if (!part.layer.empty()) return std::string();
    const std::string place = PlaceAndSource(part.site, kTextColumn);
    return place.empty() ? "blocks with no stack" : place;
  });
  // Without folds to compare, a growing list is part of the work, and its name is the answer.
  if (oom.cause != Cause::kWorkingSet || oom.findings.empty() || oom.ahead) return;
  const analysis::Finding& largest = oom.findings.front();
  if (largest.holders.empty() || largest.holders.front().steps.empty() ||
      largest.bytes < oom.working_bytes / 2)
    return;
  const analysis::PathStep& root = largest.holders.front().steps.front();
  page.Line(absl::StrCat(Sized("held by", largest.bytes), Spelling(root), "   ", TargetText(root)));
}

void Holders(Page& page, const OomResult& oom) {
  for (const analysis::Finding& finding : oom.findings) {
    const bool is_first = &finding == &oom.findings.front();
    if (!is_first && !page.in_full() &&
        (finding.bytes < oom.findings.front().bytes / kFirstFindingPerSecond ||
         (oom.findings.front().bytes_per_step && !finding.bytes_per_step) ||
         &finding > &oom.findings[1]))
      break;
    page.Line(
        absl::StrCat(FormatSize(finding.bytes), " ", std::string(NameOf(finding.verdict)), ": ",
                     finding.what, finding.bytes_per_step ? ", " + RateText(finding) : ""),
        Style::kHeading);
    PrintFindingBody(page, finding);
    page.Line();
  }
}

void Pins(Page& page, const OomResult& oom) {
  for (size_t i = 0; i < oom.pins.size() && (page.in_full() || i < 2); ++i) {
    const analysis::Pin& pin = oom.pins[i];
    if (i > 0 && pin.pinned_bytes < oom.pins.front().pinned_bytes / kFirstPinPerOther) break;
    page.Line(absl::StrCat(Sized(i == 0 ? "pinned" : "", pin.pinned_bytes), "is kept by ",
                           FormatSize(pin.bytes), " made at"));
    Places(page, Left("", kTextColumn), pin.stack, 2);
  }
}

void PrintOom(Page& page, const analysis::ProcessResult& process, const OomResult& oom,
              bool is_brief) {
  page.Wrapped("", OomHeadline(oom), Style::kHeading);
  page.Mark("ran out of memory", Style::kBad);
  page.Line();
  Request(page, oom, is_brief);
  const bool is_pile_up = analysis::IsPileUp(oom);
  const bool has_holders = BlamesFindings(oom) && !oom.findings.empty() && !is_brief;
  if (!is_brief) {
    PrintRows(page, AheadRows(oom), kLabelWidth);
    Arithmetic(page, oom, process.imported != nullptr);
    page.Line();
    const bool is_nearly_full =
        oom.record.total > 0 && oom.working_bytes + oom.needed > oom.record.total * kNearlyFull;
    if ((!is_pile_up && (oom.cause == Cause::kWorkingSet || is_nearly_full)) || page.in_full())
      WorkingSet(page, oom);
    if (!is_pile_up) Pins(page, oom);
    if (oom.cause == Cause::kOtherAllocator && !is_pile_up && !oom.findings.empty())
      Places(page, Sized("taken at", oom.findings.front().bytes), oom.findings.front().stack, 2);
    if (has_holders) Holders(page, oom);
    if (oom.cause != Cause::kWorkingSet && is_nearly_full && !is_pile_up) {
      page.Wrapped(Label("note"),
                   "The work itself nearly fills the device, so a later request may still fail.");
    }
  }
  for (const std::string& remark : oom.remarks) page.Wrapped(Label("note"), remark);
  if (!oom.fit_command.empty()) {
    page.Line(Label("try") + oom.fit_command);
    page.Wrapped(
        Label(""),
        absl::StrCat(
            "That finds the largest batch that fits. Put {} wherever your program takes its size",
            oom.fit_command.find("...") != std::string::npos
                ? ", and your own words in place of each ..."
                : "."));
  }
  if (!has_holders) page.Wrapped(Label("fix"), oom.fix);
  for (const analysis::DeviceResult& device : process.devices) {
    if (&oom == process.FatalOom() && device.device == oom.record.device && !has_holders)
      PrintRows(page, SizingRows(process, device, !page.in_full()), kLabelWidth);
  }
  if (oom.ledger && !is_brief) {
    if (!has_holders) page.Line();
    PrintLedger(page, *oom.ledger);
  }
  if (!has_holders || oom.ledger) page.Line();
}

}  // namespace

std::string OomHeadline(const OomResult& oom) {
  return absl::StrCat(format::DeviceName(oom.record.device), " ran out of memory",
                      oom.fold ? " in " + PlaceOfFailure(oom)
                      : oom.ahead
                          ? (oom.follows_backward_pass && oom.phase == analysis::Phase::kForward
                                 ? " in the second step"
                                 : " in the first step")
                          : "",
                      ", ",
                      oom.confidence == analysis::Confidence::kWeak ? "perhaps "
                      : oom.needs_several                           ? "mostly "
                                                                    : "",
                      "because ",
                      analysis::IsPileUp(oom) ? "memory piles up from step to step"
                                              : InReadersWords(oom, WordsFor(oom.cause).because),
                      ".");
}

std::vector<PeakRow> AheadRows(const OomResult& oom) {
  if (!oom.ahead) return {};
  const analysis::StepAhead& ahead = *oom.ahead;
  constexpr char kLabel[] = "still to come";
  std::vector<PeakRow> rows = {
      {kLabel, ahead.activations,
       absl::StrCat("or so, for the forward pass through ", ahead.layers_left, " more of the ",
                    ahead.layers, " layers of ", ahead.container,
                    ", and more for what follows them")},
      {kLabel, ahead.gradients,
       absl::StrCat("of gradients, if ", ahead.optimizer.empty() ? "it trains every weight"
                                                                 : "every weight is trained")},
      {kLabel, ahead.optimizer_state,
       absl::StrCat("of ", ahead.optimizer, "'s state",
                    ahead.optimizer == "SGD" ? ", if it has momentum" : "")}};
  std::erase_if(rows, [](const PeakRow& row) { return row.bytes == 0; });
  return rows;
}

std::string RemedyText(const OomResult& oom, Cause cause) {
  return InReadersWords(oom, WordsFor(cause).without);
}

void PrintOoms(Page& page, const analysis::ProcessResult& process, bool is_brief) {
  std::map<Cause, size_t> causes;
  for (const OomResult& oom : process.ooms) {
    ++causes[oom.cause];
    if (&oom == &process.ooms.back() || (page.in_full() && !oom.record.snapshot.empty()))
      PrintOom(page, process, oom, is_brief);
  }
  if (process.oom_count < 2) return;
  std::vector<std::string> parts;
  parts.reserve(causes.size());
  for (const auto& [cause, count] : causes)
    parts.push_back(absl::StrCat(count, " because ", WordsFor(cause).because));
  page.Wrapped("", absl::StrCat("That was the last of ", process.oom_count,
                                " failed allocations: ", absl::StrJoin(parts, "; "), "."));
  page.Line();
}

}  // namespace vramtrace::report
