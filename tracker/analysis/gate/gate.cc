#include "tracker/analysis/gate/gate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tracker/analysis/gate/find_gaps.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::ProcessResult;

// Rates by step vary with the inputs, so a tenth more than the baseline's is the same.
constexpr int64_t kStepRateTolerance = 10;

Amounts AmountsOf(const ProcessResult& process) {
  Amounts amounts;
  for (const Finding& finding : process.findings) {
    Amount& amount = amounts[finding.id];
    amount.folds = std::ssize(process.folds);
    amount.growth += finding.bytes_per_fold.value_or(0) + finding.bytes_per_step.value_or(0);
    amount.bytes += static_cast<int64_t>(FaultyBytes(finding, process));
    if (finding.verdict == analysis::Verdict::kLeaked)
      amount.leaked += static_cast<int64_t>(finding.bytes);
  }
  return amounts;
}

Amount Scaled(const Amount& amount, double share) {
  const auto scaled = [&](int64_t bytes) {
    return std::llround(static_cast<double>(bytes) * share);
  };
  return {scaled(amount.growth), scaled(amount.leaked), amount.folds, scaled(amount.bytes)};
}

// A finding that has improved earns the others no room, and a longer run is no larger a leak.
Amount Beyond(const Amount& now, const Amount& known, bool is_by_step) {
  const int64_t rate = std::max<int64_t>(known.growth, 0);
  const int64_t faster = std::max<int64_t>(now.growth - rate, 0);
  // A step's rate is far below any limit, so what counts is what the excess has added up to.
  if (is_by_step) {
    return Scaled(now, faster > rate / kStepRateTolerance
                           ? static_cast<double>(faster) / static_cast<double>(now.growth)
                           : 0);
  }
  const int64_t more_folds = std::max<int64_t>(now.folds - known.folds, 0);
  const int64_t more = std::max<int64_t>(now.leaked - known.leaked, 0);
  const int64_t leaked = rate != 0 && more_folds > more / rate ? 0 : more - more_folds * rate;
  return {faster, leaked, now.folds, std::max(faster, leaked)};
}

int64_t Weight(const Amount& amount) { return amount.bytes; }

bool IsWorse(const Entry& a, const Entry& b) {
  return std::pair(a.counts(), Weight(a.amount)) > std::pair(b.counts(), Weight(b.amount));
}

class JudgementBuilder {
 public:
  explicit JudgementBuilder(const Rules& rules) : rules_(rules) {}

  void Add(const ProcessResult& process) {
    Amounts amounts = AmountsOf(process);
    Amount sum;
    for (const Finding& finding : process.findings) {
      const auto found = amounts.extract(finding.id);
      if (found.empty()) continue;
      Entry entry{.process = &process, .finding = &finding, .amount = found.mapped()};
      const Amount counted = Weigh(entry);
      if (!finding.bytes_per_step) sum.growth += counted.growth;
      sum.leaked += counted.leaked;
      sum.bytes += counted.bytes;
      if (Weight(entry.amount) > 0) Keep(entry);
    }
    if (sum.bytes > judgement_.bytes) {
      judgement_.bytes = sum.bytes;
      judgement_.growth = sum.growth;
      judgement_.leaked = sum.leaked;
    }
    for (const analysis::DeviceResult& device : process.devices)
      AddPeak(device.device, device.peak);
  }

  Judgement Finish(const analysis::Result& result) && {
    judgement_.limit = rules_.limit;
    judgement_.max_peak = rules_.max_peak;
    judgement_.has_baseline = rules_.baseline.has_value();
    std::stable_sort(judgement_.entries.begin(), judgement_.entries.end(), IsWorse);
    AddGaps(result, judgement_);
    if (judgement_.gaps.empty()) NoteUnused();
    judgement_.outcome = judgement_.bytes > rules_.limit || judgement_.is_over_peak()
                             ? Outcome::kFailed
                         : judgement_.gaps.empty() ? Outcome::kPassed
                                                   : Outcome::kIncomplete;
    return std::move(judgement_);
  }

 private:
  // Sets the entry's state, and returns what counts.
  Amount Weigh(Entry& entry) {
    const Acceptance accepted = Accept(rules_.suppressions, *entry.finding);
    used_.insert(accepted.lines.begin(), accepted.lines.end());
    if (!accepted.lines.empty()) entry.suppression = accepted.lines.front()->place;
    if (accepted.share == 1) {
      entry.state = State::kSuppressed;
      return {};
    }
    entry.amount = Scaled(entry.amount, 1 - accepted.share);
    if (!rules_.baseline) return entry.amount;
    const auto known = rules_.baseline->find(entry.finding->id);
    if (known == rules_.baseline->end()) {
      entry.state = State::kNew;
      return entry.amount;
    }
    const Amount beyond =
        Beyond(entry.amount, known->second, entry.finding->bytes_per_step.has_value());
    entry.state = Weight(beyond) > 0 ? State::kLarger : State::kKnown;
    if (entry.counts()) entry.amount = beyond;
    return beyond;
  }

  void AddPeak(format::Device device, uint64_t bytes) {
    if (bytes <= judgement_.peak) return;
    judgement_.peak = bytes;
    judgement_.peak_device = device;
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
