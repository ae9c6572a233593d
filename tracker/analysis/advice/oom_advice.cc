#include "tracker/analysis/advice/oom_advice.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/advice/roles.h"
#include "tracker/common/base/size.h"

namespace vramtrace::analysis {
namespace {

using format::Role;

bool IsLargerThanDevice(const OomResult& oom) {
  return oom.record.total > 0 && oom.record.requested > static_cast<uint64_t>(oom.record.total);
}

enum class Bulk : uint8_t { kOneRequest, kBatch, kModel, kOther };

uint64_t BytesOf(Role role, const OomResult& oom) {
  uint64_t bytes = 0;
  for (const WorkingPart& part : oom.working_set) bytes += part.role == role ? part.bytes : 0;
  return bytes;
}

uint64_t Shortfall(const OomResult& oom) {
  return oom.needed - std::min<uint64_t>(oom.needed, std::max<int64_t>(oom.record.free, 0));
}

bool IsInFirstPass(const OomResult& oom) {
  return oom.ahead && (oom.ahead->phase == Phase::kForward || oom.ahead->phase == Phase::kBackward);
}

// With what its first step had yet to allocate.
uint64_t BytesOfBatch(const OomResult& oom) {
  return BytesOf(Role::kActivation, oom) + BytesOf(Role::kInput, oom) +
         (oom.ahead ? oom.ahead->activations : 0) +
         (IsInFirstPass(oom) || oom.phase == Phase::kForward ? oom.record.requested : 0);
}

bool CouldBatchMakeRoom(const OomResult& oom) {
  return oom.ahead ? oom.ahead->phase != Phase::kOptimizer : BytesOfBatch(oom) > Shortfall(oom);
}

// What most of the work's memory is.
Bulk BulkOf(const OomResult& oom) {
  const auto of = [&](Role role) { return BytesOf(role, oom); };
  const uint64_t of_batch = BytesOfBatch(oom);
  const uint64_t of_model =
      of(Role::kWeight) + of(Role::kBuffer) + of(Role::kGradient) + of(Role::kOptimizerState);
  if (IsLargerThanDevice(oom) && !IsInFirstPass(oom)) return Bulk::kOneRequest;
  if (of_batch > std::max(of_model, of(Role::kUnknown))) return Bulk::kBatch;
  return of_model > std::max(of(Role::kUnknown), oom.record.requested) ? Bulk::kModel
                                                                       : Bulk::kOther;
}

// In a first step: the weights with their gradients and state, if those alone are too much.
std::optional<uint64_t> TrainingStateBeyondDevice(const OomResult& oom) {
  if (!oom.ahead || oom.ahead->optimizer.empty() || oom.record.total <= 0) return std::nullopt;
  uint64_t bytes = oom.ahead->gradients + oom.ahead->optimizer_state;
  for (const WorkingPart& part : oom.working_set) {
    const bool is_state = part.role == Role::kWeight || part.role == Role::kOptimizerState ||
                          (part.role == Role::kGradient && oom.ahead->phase == Phase::kOptimizer);
    bytes += is_state ? part.bytes : 0;
  }
  return std::cmp_greater(bytes, oom.record.total) ? std::optional(bytes) : std::nullopt;
}

std::string ForWorkingSet(const OomResult& oom) {
  constexpr char kShrinkModel[] =
      "Use a smaller model, lower precision or an optimizer with less state, or shard it.";
  if (const std::optional<uint64_t> bytes = TrainingStateBeyondDevice(oom)) {
    return absl::StrCat("If every weight is trained, they come to ", FormatSize(*bytes),
                        " with their gradients and ", oom.ahead->optimizer,
                        "'s state, and no batch will fit. ", kShrinkModel);
  }
  if (std::ranges::any_of(oom.stack, advice::CanBeFused, &SourceFrame::function)) {
    return absl::StrCat(
        "The request is a temporary of the optimizer's step. Give the optimizer fused=True, which "
        "needs none. If that is not enough, a smaller batch will help little. ",
        kShrinkModel);
  }
  switch (BulkOf(oom)) {
    case Bulk::kOneRequest:
      return "This one request is larger than the device. Check its shape, or work on it in "
             "pieces.";
    case Bulk::kBatch:
      // A pass that keeps little beside its request is under no_grad already.
      return absl::StrCat(
          "Most of it grows with the batch. Use a smaller one with gradient accumulation, mixed "
          "precision or activation checkpointing",
          BytesOf(Role::kActivation, oom) > 2 * oom.record.requested
              ? ", and evaluate under torch.no_grad()."
              : ".");
    case Bulk::kModel:
      if (CouldBatchMakeRoom(oom)) {
        return absl::StrCat("Most of it is the model and its training state, but ",
                            FormatSize(BytesOfBatch(oom)),
                            " grows with the batch, so try a smaller one. If none fits, shrink or "
                            "shard the model, or its optimizer's state.");
      }
      return absl::StrCat(
          "Most of it is the model and its training state, so a smaller batch will help little. ",
          kShrinkModel);
    case Bulk::kOther:
      break;
  }
  return "Keep less alive at once: drop or move off the device what is no longer needed, or work "
         "in smaller pieces.";
}

std::string ForFragmentation(const OomResult& oom) {
  if (oom.would_expandable_help) {
    return "So that the free parts of a segment can be returned, " +
           advice::HowToSetExpandableSegments(oom.allocator_settings) + ".";
  }
  return "Allocate what lives long before the temporaries, or call torch.cuda.empty_cache() just "
         "before making it, so that it does not land in their segments.";
}

std::string ForOtherProcess(const OomResult& oom) {
  const std::vector<format::Neighbour>& others = oom.record.cards.front().neighbours;
  const auto largest = std::max_element(others.begin(), others.end(),
                                        [](auto& a, auto& b) { return a.bytes < b.bytes; });
  const std::string who =
      largest == others.end()
          ? "Whatever else uses this card cannot be named from here. Find it with nvidia-smi on "
            "the host, and"
          : absl::StrCat("Process ", largest->pid,
                         largest->name.empty() ? "" : " (" + largest->name + ")", " has ",
                         FormatSize(largest->bytes), ". Wait for it or");
  return who + " stop it, or choose another card with CUDA_VISIBLE_DEVICES.";
}

}  // namespace

std::string AdviseOnOom(const OomResult& oom, const advice::Allocator* other) {
  std::string of_finding = oom.findings.empty() ? "" : oom.findings.front().fix;
  if (IsPileUp(oom)) return of_finding;
  switch (oom.cause) {
    case Cause::kCollectable:
      return of_finding.empty() ? "Call gc.collect() before this line." : of_finding;
    case Cause::kLeaked:
    case Cause::kRetained:
    case Cause::kLibrary:
      return of_finding.empty() ? "Release it before this line." : of_finding;
    case Cause::kOtherAllocator:
      return other != nullptr && !other->fix.empty()
                 ? std::string(other->fix)
                 : "Free that memory before this line, or take it from the same allocator.";
    case Cause::kOtherProcess:
      return ForOtherProcess(oom);
    case Cause::kFragmentation:
      return ForFragmentation(oom);
    case Cause::kWorkingSet:
      break;
  }
  return ForWorkingSet(oom);
}

bool MayFitWithSmallerBatch(const OomResult& oom) {
  return oom.cause == Cause::kWorkingSet && !IsPileUp(oom) && !TrainingStateBeyondDevice(oom) &&
         (BulkOf(oom) == Bulk::kBatch || CouldBatchMakeRoom(oom));
}

uint64_t PiledBytes(const OomResult& oom) {
  uint64_t piled = 0;
  for (const Finding& finding : oom.findings) {
    if (!finding.bytes_per_step) break;
    piled += finding.bytes;
  }
  return piled;
}

bool IsPileUp(const OomResult& oom) {
  const uint64_t piled = PiledBytes(oom);
  return piled > oom.working_bytes / 4 && piled >= Shortfall(oom);
}

void NoteBorrowedHolders(OomResult& oom) {
  if (IsLargerThanDevice(oom)) return;
  // That nothing else would have helped rests on the newer blocks not being garbage.
  oom.confidence = std::max(
      oom.confidence, oom.cause == Cause::kWorkingSet ? Confidence::kWeak : Confidence::kLikely);
  oom.remarks.emplace_back(
      "Failures came too fast for each to have a snapshot. This one has the holders of an earlier "
      "one, and newer blocks are taken to be in use.");
}

}  // namespace vramtrace::analysis
