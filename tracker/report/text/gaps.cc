#include "tracker/report/text/gaps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/notes.h"

namespace vramtrace::report {
namespace {

namespace gap = gate::gap;

constexpr size_t kMostRanksInGap = 8;
constexpr size_t kMostUnusedNamed = 5;

std::string SubjectOf(const analysis::ProcessResult& process) {
  return process.is_rank ? absl::StrCat("Rank ", process.process.rank)
                         : absl::StrCat("Process ", process.process.pid);
}

const char* PredicateOf(const gap::PartOfProcess& part) {
  switch (part.cause) {
    case gap::PartOfProcess::kLogLost:
      return "has an event log that cannot be read";
    case gap::PartOfProcess::kFileCut:
      return "has a file that is cut short";
    case gap::PartOfProcess::kGrowthUnknown:
      return "has no known growth, which needs the snapshots of its last two folds";
    case gap::PartOfProcess::kDrift:
      return "has totals that differ from its allocator's by more than the limit";
    case gap::PartOfProcess::kNotEnded:
      break;
  }
  switch (part.process->ending ? part.process->ending->state : run::ProcessState::kUnknown) {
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

std::string GapText(const gap::NothingRecorded& /*gap*/) { return "Nothing was recorded."; }

std::string GapText(const gap::NotARun& /*gap*/) {
  return "PyTorch's snapshots have no folds and no holders. Record with: vramtrace run";
}

std::string GapText(const run::Unreadable& process) { return process.error; }

std::string GapText(const analysis::note::MarkUnmatched& note) { return NoteText(note); }

std::string GapText(const gap::PartOfProcess& part) {
  return absl::StrCat(SubjectOf(*part.process), " ", PredicateOf(part), ".");
}

std::string GapText(const gap::UnknownHolders& unknown) {
  return absl::StrCat(SubjectOf(*unknown.process), " holds ", FormatSize(unknown.bytes),
                      " whose holders are not known, so that may have leaked.");
}

std::string GapText(const gap::MissingRanks& missing) {
  const std::vector<int32_t>& ranks = missing.ranks;
  const size_t named = std::min(ranks.size(), kMostRanksInGap);
  return absl::StrCat("Nothing was recorded of ", ranks.size() == 1 ? "rank " : "ranks ",
                      absl::StrJoin(std::span(ranks).first(named), ", "),
                      named < ranks.size() ? " and more." : ".");
}

std::string GapText(const gap::NoFoldMarked& unmarked) {
  return "--fold " + unmarked.function + " marked no fold.";
}

std::string GapText(const gap::NoFolds& no_folds) {
  const int64_t growth = no_folds.growth_per_step;
  return absl::StrCat(
      "No fold was marked or found, so only leaked bytes count",
      growth > 0 ? ", and not the growth of " + FormatSize(growth) + " each step" : "",
      ". Mark folds to count what is retained.");
}

std::string GapText(const gap::UnusedSuppressions& unused) {
  const std::vector<std::string>& places = unused.places;
  const size_t named = std::min(places.size(), kMostUnusedNamed);
  return absl::StrCat(
      "No finding matches ", absl::StrJoin(std::span(places).first(named), ", "),
      named < places.size() ? absl::StrCat(" or ", places.size() - named, " more lines") : "", ".");
}

}  // namespace

std::vector<std::string> GapTexts(std::span<const gate::Gap> gaps) {
  std::vector<std::string> texts;
  texts.reserve(gaps.size());
  for (const gate::Gap& one : gaps)
    texts.push_back(std::visit([](const auto& kind) { return GapText(kind); }, one));
  return texts;
}

}  // namespace vramtrace::report
