#include "tracker/analysis/gate/gate.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/gate/gaps.h"
#include "tracker/analysis/growth/uneven.h"
#include "tracker/common/base/size.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::ProcessResult;

constexpr size_t kMostUnusedNamed = 5;

Amounts AmountsOf(const ProcessResult& process) {
  Amounts amounts;
  for (const Finding& finding : process.findings) {
    Amount& amount = amounts[finding.id];
    amount.folds = std::ssize(process.folds);
    amount.growth += finding.bytes_per_fold.value_or(0);
    if (finding.verdict == analysis::Verdict::kLeaked)
      amount.leaked += static_cast<int64_t>(finding.bytes);
  }
  return amounts;
}

// A finding that has improved earns the others no room, and more folds are no larger a leak.
Amount Beyond(const Amount& now, const Amount& known) {
  const int64_t rate = std::max<int64_t>(known.growth, 0);
  const int64_t more_folds = std::max<int64_t>(now.folds - known.folds, 0);
  const int64_t leaked = std::max<int64_t>(now.leaked - known.leaked, 0);
  return {.growth = now.growth - std::clamp(now.growth, std::min<int64_t>(known.growth, 0), rate),
          .leaked = rate != 0 && more_folds > leaked / rate ? 0 : leaked - more_folds * rate,
          .folds = now.folds};
}

int64_t Weight(const Amount& amount) { return std::max(amount.growth, amount.leaked); }

bool IsWorse(const Entry& a, const Entry& b) {
  return std::pair(a.counts(), Weight(a.amount)) > std::pair(b.counts(), Weight(b.amount));
}

class Judger {
 public:
  explicit Judger(const Rules& rules) : rules_(rules) {}

  void Add(const ProcessResult& process) {
    Amounts amounts = AmountsOf(process);
    std::map<format::Device, int64_t> growth;
    int64_t leaked = 0;
    for (const Finding& finding : process.findings) {
      const auto found = amounts.extract(finding.id);
      if (found.empty()) continue;
      Entry entry{.process = &process, .finding = &finding, .amount = found.mapped()};
      const Amount counted = Weigh(entry);
      growth[finding.device] += counted.growth;
      leaked += counted.leaked;
      if (Weight(entry.amount) > 0) Keep(entry);
      if (entry.state != State::kSuppressed) NoteUneven(finding, process);
    }
    // What one device gives back makes no room on another.
    int64_t sum = 0;
    for (const auto& [device, bytes] : growth) sum += std::max<int64_t>(bytes, 0);
    judgement_.growth = std::max(judgement_.growth, sum);
    judgement_.leaked = std::max(judgement_.leaked, leaked);
  }

  Judgement Finish(const analysis::Result& result) && {
    judgement_.limit = rules_.limit;
    judgement_.has_baseline = rules_.baseline.has_value();
    std::stable_sort(judgement_.entries.begin(), judgement_.entries.end(), IsWorse);
    AddGaps(result, judgement_);
    if (judgement_.gaps.empty()) NoteUnused();
    judgement_.outcome = std::max(judgement_.growth, judgement_.leaked) > rules_.limit
                             ? Outcome::kFailed
                         : judgement_.gaps.empty() ? Outcome::kPassed
                                                   : Outcome::kIncomplete;
    return std::move(judgement_);
  }

 private:
  // Sets the entry's state, and returns what counts.
  Amount Weigh(Entry& entry) {
    for (const Suppression& suppression : rules_.suppressions) {
      if (!Matches(suppression, *entry.finding)) continue;
      used_.insert(&suppression);
      if (entry.state != State::kSuppressed) entry.suppression = suppression.place;
      entry.state = State::kSuppressed;
    }
    if (entry.state == State::kSuppressed) return {};
    if (!rules_.baseline) return entry.amount;
    const auto known = rules_.baseline->find(entry.finding->id);
    if (known == rules_.baseline->end()) {
      entry.state = State::kNew;
      return entry.amount;
    }
    const Amount beyond = Beyond(entry.amount, known->second);
    entry.state = Weight(beyond) > 0 ? State::kLarger : State::kKnown;
    if (entry.counts()) entry.amount = beyond;
    return beyond;
  }

  void Keep(Entry entry) {
    const auto [index, is_new] = indices_.try_emplace(entry.finding->id, judgement_.entries.size());
    if (is_new) {
      judgement_.entries.push_back(std::move(entry));
      return;
    }
    Entry& worst = judgement_.entries[index->second];
    entry.processes = ++worst.processes;
    if (IsWorse(entry, worst)) worst = std::move(entry);
  }

  void NoteUneven(const Finding& finding, const ProcessResult& process) {
    const auto mean =
        static_cast<int64_t>(finding.bytes / std::max<size_t>(process.folds.size(), 1));
    if (!GrowsUnevenly(finding, process) || mean <= rules_.limit ||
        !uneven_.insert(finding.id).second)
      return;
    judgement_.notes.push_back(absl::StrCat(
        finding.id, " gained ", FormatSize(mean),
        " a fold on average, but does not count, since the last fold added nothing to it."));
  }

  void NoteUnused() {
    std::vector<std::string> places;
    for (const Suppression& suppression : rules_.suppressions) {
      if (!used_.contains(&suppression)) places.push_back(suppression.place);
    }
    if (places.empty()) return;
    const size_t count = places.size();
    places.resize(std::min(count, kMostUnusedNamed));
    judgement_.notes.push_back(absl::StrCat(
        "No finding matches ", absl::StrJoin(places, ", "),
        count > places.size() ? absl::StrCat(" or ", count - places.size(), " more lines") : "",
        "."));
  }

  const Rules& rules_;
  Judgement judgement_;
  std::map<std::string, size_t> indices_;  // Of the entries, by id.
  std::set<const Suppression*> used_;
  std::set<std::string> uneven_;
};

}  // namespace

Judgement Judge(const analysis::Result& result, const Rules& rules) {
  Judger judger(rules);
  for (const ProcessResult& process : result.processes) judger.Add(process);
  return std::move(judger).Finish(result);
}

Amounts BaselineOf(const analysis::Result& result) {
  Amounts baseline;
  for (const ProcessResult& process : result.processes) Merge(AmountsOf(process), baseline);
  return baseline;
}

}  // namespace vramtrace::gate
