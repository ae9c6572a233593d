#include "tracker/report/export/perfetto_timing.h"

#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/pipeline/timing.h"
#include "tracker/analysis/timing/timing.h"
#include "tracker/report/export/perfetto.h"
#include "tracker/report/text/notes.h"
#include "tracker/report/text/timing.h"

namespace vramtrace::exports {
namespace {

using analysis::kLimitNames;

std::vector<PerfettoWriter::Slice> Limits(const analysis::Timing& timing,
                                          const trace::Outline& outline) {
  std::vector<PerfettoWriter::Slice> slices;
  for (const format::Fold& fold : outline.folds) {
    const auto found = timing.folds.find(fold.id);
    if (found == timing.folds.end()) continue;
    const analysis::TimeResult& time = found->second;
    PerfettoWriter::Arguments arguments = {{"answer", report::TimingHeadline(time)}};
    if (!time.advice.empty()) arguments.push_back({"advice", time.advice});
    if (!time.lines.empty())
      arguments.push_back({"most_at", PlaceOrFunctionOf(time.lines[0].frame)});
    slices.push_back({Nanoseconds(outline, fold.begin_time), Nanoseconds(outline, fold.end_time),
                      report::LimitLabel(time), std::move(arguments)});
  }
  return slices;
}

// By the name of its counter.
std::map<std::string, double> SharesOf(const analysis::TimeStretch& stretch) {
  std::map<std::string, double> shares;
  for (const auto& [device, busy] : stretch.busy)
    shares[format::DeviceName(device) + " busy, %"] = busy;
  for (size_t i = analysis::kInputLimit; i < kLimitNames.size(); ++i) {
    const char* kind = stretch.is_of_gpu ? "GPU idle for " : "thread at ";
    if (stretch.shares[i] > 0)
      shares[absl::StrCat(kind, kLimitNames[i], ", %")] = stretch.shares[i];
  }
  return shares;
}

}  // namespace

void WriteTiming(const std::string& path, const trace::Outline& outline,
                 PerfettoWriter::Track process, PerfettoWriter& writer,
                 std::vector<std::string>& notes) {
  analysis::ProcessResult result{.process = outline.process};
  result.folder = path;
  result.folds = outline.folds;
  run::Loader loader;
  analysis::AddTiming(loader, result);
  for (const analysis::Note& note : result.notes) notes.push_back(report::NoteText(note));
  if (!result.timing) return;
  writer.AddSlices(process, "limit", Limits(*result.timing, outline));

  struct Counter {
    PerfettoWriter::Track track{};
    int64_t percent = 0;
  };
  std::map<std::string, Counter> counters;
  const auto count = [&](uint64_t time, const std::map<std::string, double>& shares) {
    for (const auto& [name, share] : shares) {
      if (!counters.contains(name))
        counters[name] = {writer.AddCounter(process, name, PerfettoWriter::Unit::kNone, "%"), -1};
    }
    for (auto& [name, counter] : counters) {
      const int64_t percent = shares.contains(name) ? std::llround(100 * shares.at(name)) : 0;
      if (std::exchange(counter.percent, percent) != percent)
        writer.Count(counter.track, Nanoseconds(outline, time), percent);
    }
  };
  uint64_t end = 0;
  for (const analysis::TimeStretch& stretch : result.timing->timeline) {
    if (stretch.begin > end) count(end, {});  // The tracker's own pause.
    count(stretch.begin, SharesOf(stretch));
    end = stretch.end;
  }
  count(end, {});
}

}  // namespace vramtrace::exports
