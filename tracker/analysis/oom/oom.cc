#include "tracker/analysis/oom/oom.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/advice/oom_advice.h"
#include "tracker/analysis/advice/periods.h"
#include "tracker/analysis/allocator/ledger.h"
#include "tracker/analysis/allocator/library_pools.h"
#include "tracker/analysis/allocator/segments.h"
#include "tracker/analysis/growth/by_step.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/leaks/released_models.h"
#include "tracker/analysis/leaks/working_parts.h"
#include "tracker/analysis/oom/fit.h"
#include "tracker/analysis/oom/previous_pass.h"
#include "tracker/analysis/oom/step_ahead.h"
#include "tracker/analysis/replay/call_site.h"

namespace vramtrace::analysis {
namespace {

using format::Block;
using format::Oom;

constexpr size_t kMostFindings = 5;
// Growth by step is listed beside another cause only if it is over this part of the working set.
constexpr uint64_t kWorkingSetPerPileUp = 4;

Blocks BlocksOn(const format::Snapshot& snapshot, format::Device device) {
  Blocks blocks;
  for (const Block& block : snapshot.blocks) {
    if (block.device == device && !block.is_segment) blocks.push_back(&block);
  }
  return blocks;
}

std::vector<Pin> PinsOf(HeapModel& state, format::Device device) {
  std::vector<Segment> segments = SegmentsOf(state.snapshot.blocks, state.snapshot.pools);
  std::erase_if(segments, [&](const Segment& segment) { return segment.block->device != device; });
  const auto path_of = [&](const Block& block) { return state.stacks.PathKey(block.stack); };
  std::vector<Pin> pins;
  for (const PinnedSegments& pin : FindPins(segments, path_of)) {
    if (pins.size() == kMostReportedPins) break;
    pins.push_back({state.stacks.FramesOf(pin.oldest.back()->stack), pin.bytes, pin.free});
  }
  return pins;
}

// A library's worker has none of the user's frames, so those of the main thread stand in. That
// thread has the highest number, and its frames are listed innermost first.
void AddFramesOfMainThread(const HeapModel& state, OomResult& result) {
  if (std::ranges::any_of(result.stack, &SourceFrame::is_user)) return;
  std::map<uint64_t, std::vector<SourceFrame>> by_thread;
  for (const format::Node& node : state.snapshot.nodes) {
    if (node.kind != format::NodeKind::kPythonFrame || node.id == 0) continue;
    SourceFrame frame = state.stacks.PythonFrame(node.name, node.file, node.position);
    if (frame.is_user) by_thread[node.id].push_back(std::move(frame));
  }
  if (by_thread.empty()) return;
  std::ranges::move(by_thread.rbegin()->second, std::back_inserter(result.stack));
  result.remarks.emplace_back(
      "The request came from a library's own thread. The line is where your code was then.");
}

}  // namespace

// Assigns each block to one cause of one failure.
class PostMortem::CauseClassifier {
 public:
  // `state` may lack some of the stacks.
  CauseClassifier(const PostMortem& post_mortem, const Oom& oom, HeapModel& state)
      : post_mortem_(post_mortem), state_(state) {
    uint64_t first_open = UINT64_MAX;
    for (const format::Fold& fold : post_mortem.folds_) {
      if (fold.kind() == format::FoldKind::kWholeRun || fold.begin_time > oom.time) continue;
      earlier_begin_ = std::min(earlier_begin_, fold.first_block);
      if (fold.has_ended() && fold.end_time <= oom.time) {
        earlier_end_ = std::max(earlier_end_, fold.end_block);
      } else {
        first_open = std::min(first_open, fold.first_block);
        open_fold_ = fold.id - 1;
      }
    }
    earlier_end_ = std::min(earlier_end_, first_open);
    if (!has_folds()) previous_pass_ = BlocksOfPreviousPass(state, oom);
    if (oom.source == format::OomSource::kDriver && oom.requested != 0) {
      const Caller caller = CallerAt(oom.stack);
      if (!caller.is_library && caller.allocator != &advice::TorchAllocator()) requester_ = caller;
    }
    is_for_torch_ = oom.source == format::OomSource::kTorch;
  }

  std::optional<int> open_fold() const { return open_fold_; }
  bool has_folds() const { return earlier_begin_ != UINT64_MAX; }

  // Whether the failure is in a model's pass of a kind that has never run to its end.
  bool IsInFirstStep(const Oom& oom) const {
    if (!state_.stacks.Has(oom.stack) || earlier_end_ != 0 || state_.snapshot.info.steps.count > 1)
      return false;
    // Its loss, for one, is computed outside the model.
    const format::Steps& steps = state_.snapshot.info.steps;
    if (steps.count == 1 && steps.is_forward) return true;
    const CallSite site = DescribeCall(state_.stacks.FramesOf(oom.stack), "", "");
    return site.phase != Phase::kOther || site.builds_model;
  }

  Cause operator()(const Block& block) const {
    const bool is_earlier = (block.id >= earlier_begin_ && block.id < earlier_end_) ||
                            previous_pass_.contains(block.id) ||
                            post_mortem_.held_.contains(block.id);
    if (block.is_library_segment())
      return IsForeign(CallerAt(block.stack)) ? Cause::kOtherAllocator : Cause::kWorkingSet;
    if (block.is_segment) return is_earlier ? Cause::kRetained : Cause::kWorkingSet;
    const auto known = post_mortem_.suspect_of_block_.find(block.id);
    const Suspect* suspect =
        known != post_mortem_.suspect_of_block_.end() ? known->second : nullptr;
    const Verdict verdict = suspect != nullptr ? suspect->verdict : Verdict::kUnknown;
    const Caller caller = block.kind == format::BlockKind::kTensor
                              ? Caller{.allocator = &advice::TorchAllocator()}
                              : CallerAt(block.stack);
    const bool is_pool = caller.allocator != nullptr && !caller.allocator->fix.empty();
    if (verdict == Verdict::kLibrary && (!is_pool || block.kind == format::BlockKind::kTensor))
      return Cause::kLibrary;
    if (verdict == Verdict::kCollectable) return Cause::kCollectable;
    // In the middle of the work, a holder that was not found may be a running thread's register.
    if (verdict == Verdict::kLeaked && (is_earlier || suspect->confidence != Confidence::kWeak))
      return Cause::kLeaked;
    // What is in another allocator's pool may be unused, and only that allocator can tell.
    const bool is_foreign = IsForeign(caller);
    if (is_earlier && !(is_foreign && is_pool && caller.allocator != &advice::TorchAllocator()))
      return Cause::kRetained;
    return is_foreign ? Cause::kOtherAllocator : Cause::kWorkingSet;
  }

  Caller CallerAt(uint32_t stack) const {
    const auto [entry, is_new] = callers_.try_emplace(stack);
    if (is_new && state_.stacks.Has(stack)) entry->second = CallerOf(state_.stacks, stack);
    return entry->second;
  }

 private:
  // A library, a kernel or a context works for whoever is in the process, so nothing is foreign to
  // it but the pools that others keep. The program's own calls are all one allocator.
  bool IsForeign(const Caller& caller) const {
    if (is_for_torch_) return caller.allocator != &advice::TorchAllocator();
    if (requester_) return caller.allocator != requester_->allocator;
    return caller.allocator != nullptr && caller.allocator != &advice::TorchAllocator();
  }

  const PostMortem& post_mortem_;
  HeapModel& state_;
  uint64_t earlier_begin_ = UINT64_MAX;
  uint64_t earlier_end_ = 0;
  absl::flat_hash_set<uint64_t> previous_pass_;
  std::optional<int> open_fold_;
  bool is_for_torch_ = false;
  std::optional<Caller> requester_;
  mutable absl::flat_hash_map<uint32_t, Caller> callers_;
};

PostMortem::PostMortem(const format::Snapshot& snapshot, std::span<const format::Fold> folds,
                       const format::History* log)
    : heap_(snapshot), folds_(folds), log_(log) {
  if (snapshot.ooms.empty()) return;
  suspects_ = FindSuspects(heap_, BlocksOn(snapshot, snapshot.ooms.front().device), 0);
  for (const Suspect& suspect : suspects_) {
    for (const Survivor& survivor : suspect.blocks)
      suspect_of_block_[survivor.block->id] = &suspect;
  }
  const ReleasedModels released(heap_, UINT64_MAX);
  for (const Suspect& suspect : suspects_) {
    const LetGo* let_go = released.Of(suspect);
    if (let_go == nullptr) continue;
    for (const Survivor& survivor : suspect.blocks) held_[survivor.block->id] = *let_go;
  }
}

OomResult PostMortem::Explain() { return Explain(heap_); }

OomResult PostMortem::Explain(const format::Snapshot& state) {
  HeapModel heap(state);
  OomResult result = Explain(heap);
  NoteBorrowedHolders(result);
  return result;
}

OomResult PostMortem::Weigh(const Oom& oom, std::span<const Block> blocks) {
  const CauseClassifier cause_of(*this, oom, heap_);
  OomResult result{.record = oom,
                   .fold = cause_of.open_fold(),
                   .is_in_first_step = cause_of.IsInFirstStep(oom),
                   .allocator_settings = heap_.snapshot.info.allocator_settings};
  FindOomCause(blocks, heap_.snapshot.pools, std::cref(cause_of), result);
  NoteBorrowedHolders(result);
  result.fix = AdviseOnOom(result, nullptr);
  return result;
}

OomResult PostMortem::Explain(HeapModel& state) {
  const Oom& oom = state.snapshot.ooms.front();
  const CauseClassifier cause_of(*this, oom, state);
  OomResult result{.record = oom,
                   .fold = cause_of.open_fold(),
                   .is_in_first_step = cause_of.IsInFirstStep(oom),
                   .allocator_settings = heap_.snapshot.info.allocator_settings};
  FindOomCause(state.snapshot.blocks, heap_.snapshot.pools, std::cref(cause_of), result);
  result.stack = state.stacks.FramesOf(oom.stack);
  result.follows_backward_pass = state.snapshot.info.steps.count != 0 &&
                                 !state.snapshot.info.steps.is_forward &&
                                 !state.snapshot.info.steps.is_inferred;
  result.phase = DescribeCall(result.stack, "", "").phase;
  AddFramesOfMainThread(state, result);
  if (result.fold && std::cmp_less(*result.fold, folds_.size())) {
    result.fold_name = folds_[*result.fold].name;
    result.fold_word =
        advice::FoldWordOf(state.snapshot.process, folds_.first(*result.fold + 1), result.stack);
  }
  if (!oom.cards.empty()) result.ledger = DrawLedger(state.snapshot, state.stacks, oom.cards[0]);

  Blocks working;
  std::map<const advice::Allocator*, uint64_t> allocators;
  for (const Block* block : BlocksOn(state.snapshot, oom.device)) {
    if (block->is_mapped) continue;
    const Cause cause = cause_of(*block);
    if (cause == Cause::kWorkingSet) working.push_back(block);
    if (cause != Cause::kOtherAllocator || block->kind == format::BlockKind::kTensor) continue;
    allocators[cause_of.CallerAt(block->stack).allocator] += block->size;
  }
  for (const Block& part : UnusedSegments(oom.device, state.snapshot.blocks)) {
    if (cause_of(part) == Cause::kOtherAllocator)
      allocators[cause_of.CallerAt(part.stack).allocator] += part.size;
  }
  result.working_set = PartsOf(state, working);
  if (result.is_in_first_step)
    result.ahead = EstimateStepAhead(heap_.snapshot, state.stacks.RecordOf(oom.stack), result);
  if (result.cause == Cause::kFragmentation) result.pins = PinsOf(state, oom.device);
  AddFindings(cause_of, state.snapshot, result);

  if (!cause_of.has_folds() && result.cause == Cause::kRetained && held_.empty()) {
    result.confidence = std::max(result.confidence, Confidence::kLikely);
    result.remarks.emplace_back(
        "The program has come round to a line that it ran before it trained, and what that made "
        "the first time is taken for an earlier fold's.");
  } else if (!cause_of.has_folds() && result.cause == Cause::kWorkingSet && !IsPileUp(result) &&
             state.snapshot.info.steps.count > 1) {
    result.remarks.emplace_back(
        "No folds were marked or found, so all that is alive counts as the work's. If the program "
        "trains several models, name the function that trains one with --fold.");
  }

  // Whatever else is put down to other allocators is LibTorch's: its tensors, and its cache.
  for (const Remedy& remedy : result.remedies) {
    if (remedy.cause != Cause::kOtherAllocator) continue;
    uint64_t rest = remedy.bytes;
    for (const auto& [allocator, bytes] : allocators) rest -= std::min(rest, bytes);
    allocators[&advice::TorchAllocator()] += rest;
  }
  const auto largest = std::max_element(allocators.begin(), allocators.end(),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  result.fix = AdviseOnOom(result, largest != allocators.end() ? largest->first : nullptr);
  return result;
}

void PostMortem::AddFindings(const CauseClassifier& cause_of, const format::Snapshot& state,
                             OomResult& result) {
  absl::flat_hash_set<uint64_t> alive;
  for (const Block& block : state.blocks) alive.insert(block.id);
  const auto blocks_of = [&](Cause cause) {
    Blocks blocks = BlocksOn(heap_.snapshot, result.record.device);
    std::erase_if(blocks, [&](const Block* block) {
      return !alive.contains(block->id) || block->is_mapped || cause_of(*block) != cause;
    });
    return blocks;
  };
  // A pile-up fills the device, and then any small thing may be what tips it over.
  Blocks working = blocks_of(Cause::kWorkingSet);
  std::vector<Suspect> suspects;
  if (result.cause > Cause::kRetained) {
    // Only the log has the model's calls after the training, as in a validation pass.
    const format::Steps& steps = heap_.snapshot.info.steps;
    suspects = FindSuspectsOfSteps(heap_, working, StepHistory(steps), kMostFindings);
    if (log_ != nullptr) {
      std::ranges::move(
          FindSuspectsOfSteps(heap_, working, StepHistory(steps, *log_), kMostFindings),
          std::back_inserter(suspects));
    }
  }
  const Blocks own = result.cause == Cause::kWorkingSet ? working : blocks_of(result.cause);
  if (result.cause != Cause::kWorkingSet) {
    uint64_t least = 0;
    for (const Block* block : own) least += block->size;
    least = std::max({least, result.working_bytes / kWorkingSetPerPileUp, result.needed});
    std::erase_if(suspects,
                  [&](const Suspect& suspect) { return BytesOf(suspect.blocks) <= least; });
  }
  for (Suspect& suspect : FindSuspects(heap_, own, kMostFindings))
    suspects.push_back(std::move(suspect));
  std::stable_sort(suspects.begin(), suspects.end(),
                   [](auto& a, auto& b) { return BytesOf(a.blocks) > BytesOf(b.blocks); });
  suspects.resize(std::min(suspects.size(), kMostFindings));
  Owners owners(heap_, suspects);
  for (const Suspect& suspect : suspects) {
    // Blocks from several folds are growing, though no rate is known here.
    const auto [first, last] =
        std::minmax_element(suspect.blocks.begin(), suspect.blocks.end(),
                            [](auto& a, auto& b) { return a.fold < b.fold; });
    result.findings.push_back(Describe(heap_, owners, suspect, first->fold != last->fold));
    if (Finding& finding = result.findings.back(); !finding.bytes_per_step) {
      finding.period = result.fold_word;
      advice::Advise(finding);
    }
    const auto held = held_.find(suspect.blocks.front().block->id);
    if (held != held_.end() && first->fold == last->fold)
      MarkHeld(held->second, result.findings.back());
  }
  if (result.cause <= Cause::kRetained && !result.findings.empty())
    result.confidence = std::max(result.confidence, result.findings.front().confidence);
  if (const std::string gap = heap_.Gap(); !gap.empty() && !suspects_.empty()) {
    result.confidence = std::max(result.confidence, Confidence::kLikely);
    result.remarks.push_back(
        absl::StrCat("Garbage and leaks may be counted as in use, because ", gap, "."));
  }
}

}  // namespace vramtrace::analysis
