#include "tracker/analysis/gate/gate.h"

#include <algorithm>
#include <map>
#include <set>

#include "tracker/analysis/gate/find_gaps.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::ProcessResult;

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
  return {.growth = std::max<int64_t>(now.growth - rate, 0),
          .leaked = rate != 0 && more_folds > leaked / rate ? 0 : leaked - more_folds * rate,
          .folds = now.folds};
}

int64_t Weight(const Amount& amount) { return std::max(amount.growth, amount.leaked); }

bool IsWorse(const Entry& a, const Entry& b) {
  return std::pair(a.counts(), Weight(a.amount)) > std::pair(b.counts(), Weight(b.amount));
}

class JudgementBuilder {
 public:
  explicit JudgementBuilder(const Rules& rules) : rules_(rules) {}

  void Add(const ProcessResult& process) {
    Amounts amounts = AmountsOf(process);
    int64_t growth = 0;
    int64_t leaked = 0;
    for (const Finding& finding : process.findings) {
      const auto found = amounts.extract(finding.id);
      if (found.empty()) continue;
      Entry entry{.process = &process, .finding = &finding, .amount = found.mapped()};
      const Amount counted = Weigh(entry);
      growth += counted.growth;
      leaked += counted.leaked;
      if (Weight(entry.amount) > 0) Keep(entry);
    }
    judgement_.growth = std::max(judgement_.growth, growth);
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

  void NoteUnused() {
    std::vector<std::string> places;
    for (const Suppression& suppression : rules_.suppressions) {
      if (!used_.contains(&suppression)) places.push_back(suppression.place);
    }
    if (!places.empty()) judgement_.notes.emplace_back(gap::UnusedSuppressions{std::move(places)});
  }

  const Rules& rules_;
  Judgement judgement_;
  std::map<std::string, size_t> indices_;  // Of the entries, by id.
  std::set<const Suppression*> used_;
};

}  // namespace

Judgement Judge(const analysis::Result& result, const Rules& rules) {
  JudgementBuilder builder(rules);
  for (const ProcessResult& process : result.processes) builder.Add(process);
  return std::move(builder).Finish(result);
}

Amounts BaselineOf(const analysis::Result& result) {
  Amounts baseline;
  for (const ProcessResult& process : result.processes) Merge(AmountsOf(process), baseline);
  return baseline;
}

}  // namespace vramtrace::gate
