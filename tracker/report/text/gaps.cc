#include "tracker/report/text/gaps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/answer.h"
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

std::string GapText(const gap::NothingRecorded& /*gap*/) { return "Nothing was recorded."; }

std::string GapText(const gap::NotARun& /*gap*/) {
  return "PyTorch's snapshots have no folds and no holders. Record with: vramtrace run";
}

std::string GapText(const run::Unreadable& process) { return process.error; }

std::string GapText(const analysis::note::MarkUnmatched& note) { return NoteText(note); }

std::string GapText(const gap::PartOfProcess& part) {
  return absl::StrCat(SubjectOf(*part.process), " ", BlindnessText(*part.process, part.cause), ".");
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
