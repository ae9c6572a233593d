#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tracker/base/size.h"
#include "tracker/report/report.h"
#include "tracker/rules/frameworks.h"

namespace vramtrace::report {
namespace {

using analysis::Finding;
using analysis::Path;
using analysis::ProcessResult;
using analysis::Verdict;

constexpr size_t kWidth = 100;
constexpr size_t kLabelWidth = 12;
constexpr size_t kMostFindings = 3;
constexpr size_t kMostFrames = 3;
constexpr size_t kMostModelRows = 6;

size_t Columns(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Padding(const std::string& text, size_t width) {
  return std::string(width - std::min(width, Columns(text)), ' ');
}
std::string Left(const std::string& text, size_t width) { return text + Padding(text, width); }
std::string Right(const std::string& text, size_t width) { return Padding(text, width) + text; }
std::string Shortened(std::string text, size_t width) {
  if (Columns(text) <= width) return text;
  while (Columns(text) > width - 3 || (text.back() & 0xc0) == 0xc0) text.pop_back();
  return text + "...";
}
std::string Signed(int64_t bytes) { return (bytes > 0 ? "+" : "") + FormatSize(bytes); }

std::string FoldsText(const std::vector<int>& folds) {
  if (folds.size() == 1) return absl::StrCat("fold ", folds.front());
  if (folds.back() - folds.front() + 1 == std::ssize(folds))
    return absl::StrCat("folds ", folds.front(), "-", folds.back());
  return folds.size() <= 4 ? "folds " + absl::StrJoin(folds, ", ")
                           : absl::StrCat(folds.size(), " folds");
}

class Page {
 public:
  explicit Page(bool in_full) : in_full_(in_full) {}

  // Names come from the program, and must not be able to steer the terminal.
  void Line(std::string text = "") {
    for (size_t i = 0; i < text.size(); ++i) {
      const auto byte = static_cast<uint8_t>(text[i]);
      const bool is_c1 =
          byte == 0xc2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xa0;
      if (byte < 0x20 || byte == 0x7f || is_c1) text.replace(i, is_c1 ? 2 : 1, "?");
    }
    text.erase(text.find_last_not_of(' ') + 1);
    absl::StrAppend(&text_, text, "\n");
  }

  void Wrapped(std::string start, const std::string& text) {
    const size_t indent = Columns(start);
    for (const std::string& word : std::vector<std::string>(absl::StrSplit(text, ' '))) {
      if (Columns(start) > indent && Columns(start) + Columns(word) > kWidth) {
        Line(std::exchange(start, std::string(indent, ' ')));
      }
      absl::StrAppend(&start, word, " ");
    }
    Line(start);
  }

  void Process(const ProcessResult& process) {
    // Beside a card, a few CPU tensors are not the news.
    uint64_t on_cards = 0;
    bool has_card = false;
    for (const analysis::DeviceResult& device : process.devices) has_card |= device.device >= 0;
    for (const Finding& finding : process.findings)
      on_cards += finding.device >= 0 ? finding.bytes : 0;
    std::vector<const Finding*> findings;
    for (const analysis::DeviceResult& device : process.devices) {
      std::vector<const Finding*> own;
      uint64_t bytes = 0;
      for (const Finding& finding : process.findings) {
        if (finding.device != device.device) continue;
        own.push_back(&finding);
        bytes += finding.verdict == Verdict::kLibrary ? 0 : finding.bytes;
      }
      const bool is_minor =
          has_card && device.device < 0 && bytes < std::max<uint64_t>(1 << 20, on_cards / 100);
      if (is_minor && (!in_full_ || own.empty())) continue;
      Device(process, device, own);
      std::copy_if(
          own.begin(), own.end(), std::back_inserter(findings), [&](const Finding* finding) {
            return in_full_ || finding->verdict != Verdict::kLibrary || finding->rule != "library";
          });
    }
    if (process.devices.empty()) {
      Line(process.folds.empty() ? "No fold ended, so there is no snapshot to report on."
                                 : "No tensor or CUDA memory was allocated.");
      Line();
    }
    Findings(process, findings);
    Models(process);
    if (!process.is_complete)
      Wrapped("note: ",
              "The process was killed or still runs. This is as its last finished fold ended.");
    for (const std::string& note : process.notes) Wrapped("note: ", note);
  }

  std::string Take() {
    while (text_.ends_with("\n\n")) text_.pop_back();
    return std::move(text_);
  }

 private:
  static std::string Headline(const ProcessResult& process, const analysis::DeviceResult& device,
                              uint64_t left) {
    const std::string name = format::DeviceName(device.device);
    const int64_t growth = device.growth.value_or(0);
    if (process.is_diff) {
      return left == 0
                 ? name + " holds nothing new."
                 : absl::StrCat(name, " holds ", FormatSize(left), " that it did not before.");
    }
    if (process.folds.size() > 1 && growth > 0)
      return absl::StrCat(name, " grows by ", FormatSize(growth), " each fold.");
    if (process.folds.size() > 1) {
      return absl::StrCat(name, " does not grow",
                          left == 0 ? ": each fold gives its memory back."
                                    : ", but " + FormatSize(left) + " outlives the last fold.");
    }
    const std::string amount = left == 0 ? "nothing" : FormatSize(left);
    if (process.folds.empty()) return absl::StrCat(name, " holds ", amount, " in this snapshot.");
    if (process.folds.front().is_whole_run)
      return absl::StrCat(name, " holds ", amount,
                          " at the end of the run, in which no fold was marked.");
    return absl::StrCat(name, " keeps ", amount, " after the only fold.");
  }

  void Device(const ProcessResult& process, const analysis::DeviceResult& device,
              const std::vector<const Finding*>& findings) {
    struct Row {
      uint64_t bytes = 0;
      int64_t growth = 0;
      const Finding* largest = nullptr;
    };
    std::array<Row, rules::kVerdictNames.size()> rows;
    uint64_t left = 0;
    for (const Finding* finding : findings) {
      Row& row = rows[static_cast<size_t>(finding->verdict)];
      row = {row.bytes + finding->bytes, row.growth + finding->bytes_per_fold.value_or(0),
             row.largest != nullptr ? row.largest : finding};
      if (finding->verdict != Verdict::kLibrary) left += finding->bytes;
    }
    Line(Headline(process, device, left));
    Line();
    const size_t size_before = text_.size();
    const auto print = [&](const std::string& label, const std::string& size,
                           const std::string& remark) {
      Line(absl::StrCat("  ", Left(label, 12), Right(size, 10), "   ", remark));
    };
    for (size_t i = 0; i < rows.size(); ++i) {
      const Row& row = rows[i];
      if (row.largest == nullptr) continue;
      std::vector<std::string> parts;
      for (const Finding* finding : findings) {
        if (finding->verdict == Verdict::kLibrary && finding->verdict == row.largest->verdict &&
            parts.size() < 3)
          parts.push_back(finding->what);
      }
      if (process.folds.size() > 1 && row.largest->bytes_per_fold)
        parts.push_back(row.growth != 0 ? Signed(row.growth) + " a fold" : "once");
      print(std::string(rules::kVerdictNames[i]), FormatSize(row.bytes),
            absl::StrJoin(parts, ", "));
    }
    const bool has_cache = device.device >= 0 && device.reserved > 0;
    if (has_cache) {
      print("reclaimable", device.by_empty_cache ? FormatSize(*device.by_empty_cache) : "not known",
            "by torch.cuda.empty_cache()");
    }
    if (device.by_gc_and_empty_cache > device.by_empty_cache) {
      print(has_cache ? "" : "reclaimable", FormatSize(*device.by_gc_and_empty_cache),
            has_cache ? "by gc.collect() and then empty_cache()" : "by gc.collect()");
    }
    if (text_.size() != size_before) Line();
  }

  void Findings(const ProcessResult& process, const std::vector<const Finding*>& findings) {
    uint64_t total = 0;
    for (const Finding* finding : findings) total += finding->bytes;
    size_t shown = 0;
    uint64_t hidden_bytes = 0;
    for (const Finding* finding : findings) {
      if (!in_full_ && (shown == kMostFindings || finding->bytes < total / 200)) {
        hidden_bytes += finding->bytes;
        continue;
      }
      const bool has_folds = !finding->folds.empty() && process.folds.size() > 1;
      const bool has_device = findings.front()->device != findings.back()->device;
      Line(absl::StrCat(++shown, ". ", FormatSize(finding->bytes), " ",
                        finding->confidence == analysis::Confidence::kWeak &&
                                finding->verdict != Verdict::kUnknown
                            ? "perhaps "
                            : "",
                        std::string(NameOf(finding->verdict)),
                        has_device ? " on " + format::DeviceName(finding->device) : "", ": ",
                        finding->what, has_folds ? ", " + FoldsText(finding->folds) : ""));
      Holders(*finding);
      Frames(*finding);
      for (const std::string& remark : finding->remarks) Wrapped(Label("note"), remark);
      Wrapped(Label("fix"), finding->fix);
      Line();
    }
    if (shown == findings.size()) return;
    Line(absl::StrCat(findings.size() - shown, " smaller, with ", FormatSize(hidden_bytes),
                      " in all. `vramtrace report --all` lists them."));
    Line();
  }

  static std::string Label(const std::string& label) { return Left("   " + label, kLabelWidth); }

  void Holders(const Finding& finding) {
    std::vector<std::pair<std::string, std::string>> rows;
    size_t cuts = 0;
    for (const Path& path : finding.holders) {
      const bool is_first = &path == &finding.holders.front();
      if (path.is_branch && !in_full_ && &path > &finding.holders.front() + 1) continue;
      cuts += path.cut && !path.is_branch ? 1 : 0;
      // A branch starts where it leaves the first path. A second holder ends at its cut.
      size_t begin = 0;
      const std::vector<analysis::Step>& main = finding.holders.front().steps;
      while (path.is_branch && begin + 1 < path.steps.size() && begin < main.size() &&
             main[begin].text == path.steps[begin].text)
        ++begin;
      const bool is_short =
          !is_first && !path.is_branch && path.kind == Path::kFromRoot && !in_full_;
      for (size_t i = begin; i < (is_short ? *path.cut + 1 : path.steps.size()); ++i) {
        const char* label = i > 0                       ? ""
                            : path.kind == Path::kCycle ? "cycle"
                            : is_first                  ? "held by"
                                                        : "and by";
        const std::string branch =
            i == 0 ? "" : std::string(std::min<size_t>(i - 1, 8) * 2, ' ') + "└ ";
        const bool closes = path.kind == Path::kCycle && i + 1 == path.steps.size();
        rows.emplace_back(Label(label) + branch + path.steps[i].text,
                          absl::StrCat(closes ? "back to " : "", path.steps[i].detail,
                                       i == path.cut && (finding.bytes_freed_by_cut != 0U ||
                                                         finding.verdict != Verdict::kCollectable)
                                           ? "  ◀ cut here"
                                           : ""));
      }
    }
    size_t width = 0;
    for (const auto& [step, detail] : rows)
      width = std::max(width, std::min(Columns(step), kWidth * 6 / 10));
    for (const auto& [step, detail] : rows) Line(absl::StrCat(Left(step, width), "   ", detail));
    if (!finding.bytes_freed_by_cut) return;
    const uint64_t freed = *finding.bytes_freed_by_cut;
    if (freed == 0 && finding.verdict == Verdict::kCollectable) return;
    Line(absl::StrCat(Label("cut"),
                      cuts > 2    ? "all must let go, which "
                      : cuts == 2 ? "both must let go, which "
                                  : "",
                      "frees ", freed == 0 ? "nothing by itself" : FormatSize(freed),
                      freed == finding.bytes ? "" : "; another holder or a cycle keeps the rest"));
  }

  void Frames(const Finding& finding) {
    std::vector<const analysis::Frame*> frames;
    for (const analysis::Frame& frame : finding.stack) {
      if (frame.is_user && (in_full_ || frames.size() < kMostFrames)) frames.push_back(&frame);
    }
    if (frames.empty() && !finding.sites.empty()) frames.push_back(&finding.sites.front().frame);
    const auto place = [](const analysis::Frame* frame) {
      if (frame->file.empty()) return std::string(rules::BaseName(frame->module));
      return absl::StrCat(std::string(rules::BaseName(frame->file)), ":", frame->line);
    };
    size_t width = 0;
    for (const analysis::Frame* frame : frames) width = std::max(width, Columns(place(frame)));
    for (const analysis::Frame* frame : frames) {
      Line(absl::StrCat(Label(frame == frames.front() ? "made at" : "from"),
                        Left(place(frame), width), "   ",
                        Shortened(frame->source.empty() ? frame->function : frame->source,
                                  kWidth - std::min(kWidth / 2, kLabelWidth + width + 3))));
    }
    for (size_t i = 0; i < finding.items.size() && (in_full_ || i == 0); ++i) {
      const analysis::Item& item = finding.items[i];
      if (item.name.empty() && item.shape.empty()) continue;
      std::vector<std::string> parts = {FormatSize(item.bytes), item.name, item.shape};
      if (item.role != format::Role::kUnknown)
        parts.push_back(
            absl::StrCat("(", analysis::kRoleNames[static_cast<size_t>(item.role)], ")"));
      std::erase(parts, "");
      Line(Label(i == 0 ? "largest" : "") + absl::StrJoin(parts, " "));
    }
  }

  void Models(const ProcessResult& process) {
    if (process.models.empty()) return;
    size_t width = 5;
    analysis::BytesByRole totals = {};
    for (const analysis::ModelResult& model : process.models) {
      width = std::max(width, Columns(model.model));
      for (size_t role = 0; role < totals.size(); ++role) totals[role] += model.bytes[role];
    }
    const auto row = [&](const std::string& model, const std::string& device,
                         const std::string& fold, const auto& cell) {
      std::string line =
          absl::StrCat("  ", Left(model, width), "  ", Left(device, 7), Right(fold, 5));
      for (size_t i = 1; i <= totals.size(); ++i) {
        const size_t role = i % totals.size();  // "other" comes last.
        if (totals[role] != 0)
          line += Right(cell(role), std::max<size_t>(12, Columns(analysis::kRoleNames[role]) + 2));
      }
      Line(line);
    };
    row("model", "device", "fold", [](size_t role) { return analysis::kRoleNames[role]; });
    const size_t count =
        in_full_ ? process.models.size() : std::min(process.models.size(), kMostModelRows);
    for (size_t i = 0; i < count; ++i) {
      const analysis::ModelResult& model = process.models[i];
      row(model.model, format::DeviceName(model.device),
          model.fold >= 0 ? absl::StrCat(model.fold) : "-", [&](size_t role) {
            return model.bytes[role] != 0 ? FormatSize(model.bytes[role]) : "-";
          });
    }
    if (count < process.models.size())
      Line(absl::StrCat("  and ", process.models.size() - count, " more rows"));
    Line();
  }

  bool in_full_;
  std::string text_;
};

}  // namespace

std::string ToText(const analysis::Result& result, bool in_full) {
  Page page(in_full);
  for (const std::string& note : result.notes) {
    page.Wrapped("", note);
    page.Line();
  }
  for (const ProcessResult& process : result.processes) {
    if (result.processes.size() > 1) {
      const format::Process& who = process.process;
      page.Line(absl::StrCat("== process ", who.pid,
                             who.rank >= 0 ? absl::StrCat(", rank ", who.rank) : "", ", ",
                             std::string(rules::BaseName(who.program)), " on ", who.host));
    }
    page.Process(process);
  }
  return page.Take();
}

}  // namespace vramtrace::report
