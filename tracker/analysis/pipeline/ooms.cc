#include "tracker/analysis/pipeline/ooms.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "tracker/analysis/advice/allocators.h"
#include "tracker/analysis/oom/oom.h"
#include "tracker/read/records/cut.h"
#include "tracker/read/records/replay.h"
#include "tracker/read/run/files.h"

namespace vramtrace::analysis {
namespace {

namespace fs = std::filesystem;
using format::Oom;
using format::Snapshot;

// Beside those that have a snapshot.
constexpr size_t kLatestListed = 1000;

struct Evidence {
  Evidence(Snapshot loaded, std::span<const format::Fold> folds, const format::History* log)
      : snapshot(std::move(loaded)), post_mortem(snapshot, folds, log) {}
  Snapshot snapshot;
  PostMortem post_mortem;
};

class Gatherer {
 public:
  Gatherer(const fs::path& folder, const format::LogSummary& log, run::Loader& loader,
           std::vector<Note>& notes)
      : folder_(folder), log_(log), loader_(loader), notes_(notes) {
    evidence_.try_emplace(0, Snapshot(), log.folds, nullptr);
  }

  // `history` is null unless it ends at this failure.
  void Add(const Oom& oom, bool is_recent, const format::History* history) {
    // A name from a file must not lead out of its folder.
    const fs::path path = folder_ / fs::path(oom.snapshot).filename();
    if (!oom.snapshot.empty() && run::HasSnapshot(path)) {
      absl::StatusOr<Snapshot> snapshot = loader_.Load(path);
      if (!snapshot.ok()) {
        notes_.emplace_back(note::SnapshotUnusable{std::string(snapshot.status().message()),
                                                   format::IsCutShort(snapshot.status())});
      }
      if (snapshot.ok() && !snapshot->ooms.empty()) {
        Evidence& evidence =
            evidence_.try_emplace(oom.id, *std::move(snapshot), log_.folds, history).first->second;
        results_[oom.id] = evidence.post_mortem.Explain();
        results_[oom.id].record.snapshot = path;
        return;
      }
    }
    if (is_recent) wanted_.push_back(oom.id);
  }

  // The others are weighed from the log, which has the blocks that were alive at each.
  std::vector<OomResult> Finish() {
    format::LogState state;
    size_t next = 0;
    const auto visit = [&](uint8_t tag, std::string_view body) {
      if (!state.Apply(tag, body)) return false;
      if (tag == Oom::kTag && next < wanted_.size() && state.ooms().back().id == wanted_[next]) {
        // The blocks that were alive at a failure are gone from a log that was thinned after it.
        if (wanted_[next++] > state.thinned().ooms) Weigh(state, next == wanted_.size());
      }
      return true;
    };
    // What is wrong with the log has been said by whoever read its summary.
    format::ReadRecords(folder_ / format::kLogFile, format::FileKind::kLog, visit).IgnoreError();
    NameSites(state);
    thinned_ = state.thinned();
    // Folds that were recovered from snapshots may be later than anything in the log.
    uint64_t end_block = state.end_block();
    for (const format::Fold& fold : log_.folds) end_block = std::max(end_block, fold.end_block);
    std::vector<OomResult> results;
    for (auto& [id, result] : results_) {
      result.was_survived = end_block > result.record.end_block;
      results.push_back(std::move(result));
    }
    return results;
  }

  const format::Thinned& thinned() const { return thinned_; }

 private:
  void Weigh(const format::LogState& state, bool is_last) {
    Oom oom = state.ooms().back();
    oom.snapshot.clear();
    PostMortem& nearest = std::prev(evidence_.upper_bound(oom.id))->second.post_mortem;
    if (!is_last) {
      results_[oom.id] = nearest.Weigh(oom, state.LiveBlocks());
      return;
    }
    std::vector<uint32_t> stacks = {oom.stack};
    for (const format::Card& card : oom.cards) stacks.push_back(card.context_stack);
    Snapshot snapshot = state.ToSnapshot(stacks);
    snapshot.ooms = {oom};
    loader_.Resolve(snapshot);
    results_[oom.id] = nearest.Explain(snapshot);
  }

  // A thousand whole stacks would drown the report, so these keep the frames that say something.
  void NameSites(const format::LogState& state) {
    std::vector<uint32_t> ids;
    for (const auto& [id, result] : results_) {
      if (result.stack.empty()) ids.push_back(result.record.stack);
    }
    if (ids.empty()) return;
    Snapshot snapshot = state.ToSnapshot(ids);
    loader_.Resolve(snapshot);
    symbols::NamedStacks stacks(snapshot);
    for (auto& [id, result] : results_) {
      if (!result.stack.empty() || !stacks.Has(result.record.stack)) continue;
      for (const symbols::SourceFrame& frame : stacks.FramesOf(result.record.stack)) {
        if (frame.is_user || advice::TriesWorkspaces(frame.function)) result.stack.push_back(frame);
      }
    }
  }

  const fs::path folder_;
  const format::LogSummary& log_;
  run::Loader& loader_;
  std::vector<Note>& notes_;
  std::map<uint32_t, Evidence> evidence_;  // By its failure's id. The one at 0 is empty.
  std::map<uint32_t, OomResult> results_;
  std::vector<uint32_t> wanted_;
  format::Thinned thinned_;
};

bool IsWorkspaceTrial(const OomResult& oom) {
  return oom.was_survived && std::any_of(oom.stack.begin(), oom.stack.end(), [](auto& frame) {
           return advice::TriesWorkspaces(frame.function);
         });
}

}  // namespace

void AddOoms(run::Loader& loader, const std::string& folder, const format::LogSummary& log,
             const format::History* history, analysis::ProcessResult& result) {
  for (const format::Fold& fold : log.folds)
    result.retries = std::max<size_t>(result.retries, fold.retries);
  std::vector<const Oom*> failures;
  for (const Oom& oom : log.ooms) {
    if (!oom.is_retry) failures.push_back(&oom);
  }
  result.retries += log.ooms.size() - failures.size();
  if (failures.empty()) return;
  Gatherer gatherer(folder, log, loader, result.notes);
  for (size_t i = 0; i < failures.size(); ++i) {
    const bool is_last =
        history != nullptr && failures[i]->end_block >= history->state().end_block();
    gatherer.Add(*failures[i], failures.size() - i <= kLatestListed, is_last ? history : nullptr);
  }
  result.ooms = gatherer.Finish();
  const size_t trials = std::erase_if(result.ooms, IsWorkspaceTrial);
  result.retries += trials;
  const format::Thinned& thinned = gatherer.thinned();
  const size_t newer = std::count_if(failures.begin(), failures.end(),
                                     [&](const Oom* oom) { return oom->id > thinned.ooms; });
  result.oom_count =
      std::max(failures.size(), newer + thinned.ooms - std::min(thinned.ooms, thinned.retries)) -
      trials;
  if (result.ooms.empty() || result.ooms.back().was_survived) return;
  // The fold that the program died in never reached its peak, or gave anything back.
  std::vector<format::Fold> whole = log.folds;
  std::erase_if(whole, [&](auto& fold) { return fold.end_time > result.ooms.back().record.time; });
  for (analysis::DeviceResult& device : result.devices) {
    device.forecast = forecast::Predict(whole, device.device, device.growth.value_or(0));
    device.overlap = forecast::FindOverlap(whole, device.device);
  }
}

void AddOom(const Snapshot& snapshot, analysis::ProcessResult& result) {
  if (snapshot.ooms.empty()) return;
  result.ooms = {PostMortem(snapshot, snapshot.folds).Explain()};
  result.ooms.front().record.snapshot = fs::path(result.folder) / snapshot.ooms.front().snapshot;
  result.oom_count = 1;
}

}  // namespace vramtrace::analysis
