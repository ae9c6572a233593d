#include "tracker/shim/session/found_folds.h"

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <map>
#include <utility>

#include "tracker/shim/folds/loop_variables.h"
#include "tracker/shim/folds/recogniser.h"
#include "tracker/shim/folds/step_counter.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/allowance.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/aftermath.h"
#include "tracker/shim/session/discounts.h"
#include "tracker/shim/session/outlook.h"
#include "tracker/shim/session/pacer.h"
#include "tracker/shim/session/take.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session::found {
namespace {

using format::Ending;
using recorder::FoldRecorder;
using recorder::Recorder;
using Trend = folds::StepCounter::Trend;

// Beyond these, snapshots are held to their share of the program's time.
constexpr int kFreeFoldSnapshots = 8;
constexpr int kFreeStepSnapshots = 2;
constexpr int kLongestWaitInMilliseconds = 60'000;

// What every event touches. No snapshot is taken under this lock.
struct Signs {
  Mutex mutex;
  folds::Recogniser recogniser ABSL_GUARDED_BY(mutex);
  folds::StepCounter counter ABSL_GUARDED_BY(mutex);
  uint64_t last_step ABSL_GUARDED_BY(mutex) = 0;  // The next block as it began.
  uint64_t last_work ABSL_GUARDED_BY(mutex) = 0;  // The same of the last that trained a parameter.
  Aftermath aftermath ABSL_GUARDED_BY(mutex);
  Trend trend ABSL_GUARDED_BY(mutex) = Trend::kNotDue;  // That has not been acted on.
  std::atomic<uint64_t> left_at = 0;                    // The first block after the loop.
  std::atomic<pid_t> loop_thread = 0;  // Of the open fold, unless several threads have had folds.
  std::atomic<bool> has_folds = false;
  std::atomic<bool> awaits_discount = false;
};

// What the holder of the Turn may touch.
struct Folds {
  std::atomic<bool> is_taken = false;
  bool is_open = false;
  bool has_ended_loop = false;
  bool is_untrained = false;  // They were found from the calls of models alone.
  pid_t thread = 0;
  bool has_many_threads = false;
  uint64_t first_block = 0;
  uint64_t end_block = 0;
  // Those that had been used as the loop made its first parameter.
  FoldRecorder::Sites early_sites;
  folds::Place place;  // Where the latest began.
  folds::Loop loop;
  Discounts discounts;
  Allowance allowance;
  int fold_snapshots = 0;
  int step_snapshots = 0;
  uint32_t count = 0;
};

// A snapshot waits for the GIL, and its holder may be here too, so this is not a mutex: a thread
// that cannot have its turn skips it, or waits for a limited time.
class Turn {
 public:
  explicit Turn(int milliseconds = 0) {
    while (!(is_mine_ = !folds.is_taken.exchange(true)) && milliseconds-- > 0) usleep(1000);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (is_mine_) folds.is_taken = false;
  }
  explicit operator bool() const { return is_mine_; }

  Folds& folds = PerProcess<Folds>();

 private:
  bool is_mine_ = false;
};

bool MaySnapshot(const Folds& folds, int taken, int free) {
  return taken < free || folds.allowance.IsWithin({}, kRunTimePerGraphTime);
}

bool MaySnapshotFold(const Folds& folds) {
  return GraphEvery() != 0 ? (folds.count - 1) % GraphEvery() == 0
                           : MaySnapshot(folds, folds.fold_snapshots, kFreeFoldSnapshots);
}

void RemoveStepSnapshot(const Folds& folds) {
  if (folds.step_snapshots > 0) RemoveSnapshot(Recorder::Get().Folder() + "/" + format::kStepsFile);
}

void Begin(Folds& folds, const std::string& boundary, uint64_t time, uint64_t first_block,
           uint32_t stack) {
  if (folds.count++ == 0) {
    folds.first_block = first_block;
    PerProcess<Signs>().has_folds = true;
    RemoveStepSnapshot(folds);
  }
  FoldRecorder::Get().BeginFoundFold(
      {.begin_time = time, .first_block = first_block, .boundary = boundary, .stack = stack});
  folds.is_open = true;
}

void SettleDiscounts(Folds& folds) {
  for (const format::Fold& fold : folds.discounts.Settle(false)) {
    FoldRecorder::Get().ReviseFoundFold(fold, true);
    if (fold.snapshot.empty() || fold.ending != Ending::kNextModel) continue;
    const std::vector<format::Fold> all = FoldRecorder::Get().Folds();
    WarnOfOutlook(std::span(all).first(fold.id));
  }
  PerProcess<Signs>().awaits_discount = !folds.discounts.is_settled();
}

// Marks the loop's variables in the fold's graph, and gives each fold of the snapshot its discount.
// This may run in a copy of the process, so the fold's own is also returned.
std::string Discount(const Folds& folds, const format::Fold& fold, const Discounts::Bytes& late,
                     format::Snapshot& snapshot) {
  const folds::LoopVariables variables(folds.place, folds.loop);
  variables.Mark(snapshot);
  Discounts::Bytes discount =
      folds::BytesInLoopVariables(snapshot, folds.first_block, fold.end_block);
  variables.UnmarkKeepers(snapshot, folds.first_block, fold);
  for (const auto& [device, bytes] : late) discount[device] += bytes;
  for (const format::Fold& earlier : Discounts(folds.discounts).Settle(true))
    snapshot.folds.at(earlier.id - 1) = earlier;
  snapshot.folds.at(fold.id - 1) = Discounts::Apply(discount, fold);
  return Discounts::Encode(discount);
}

// Blocks from `end_block` on are not the fold's.
void End(Folds& folds, Ending ending, std::optional<uint64_t> end_block, bool has_snapshot) {
  const timing::Pause pause(true);
  const auto start = Allowance::Clock::now();
  const Scenery scenery = has_snapshot ? LookAround() : Scenery{};
  std::map<format::Device, uint64_t> late;
  format::Fold fold = FoldRecorder::Get().EndFoundFold(end_block, scenery.surroundings, late);
  fold.ending = ending;
  folds.is_open = false;
  folds.end_block = fold.end_block;
  if (ending != Ending::kNextModel) {
    Signs& signs = PerProcess<Signs>();
    const MutexLock lock(signs.mutex);
    signs.aftermath = Aftermath(fold, late);
  }
  if (!has_snapshot) fold.snapshot.clear();
  SettleDiscounts(folds);
  FoldRecorder::Get().ReviseFoundFold(folds.discounts.Estimate(fold), !has_snapshot);
  std::shared_ptr<PendingSnapshot> pending;
  if (has_snapshot) {
    Request request{.snapshot = BeginSnapshot(0, scenery),
                    .interest = {folds.first_block, fold.end_block},
                    .finish = [&](format::Snapshot& snapshot, heap::NodeId /*subject*/) {
                      return Discount(folds, fold, late, snapshot);
                    }};
    request.snapshot.info.fold = fold.id;
    request.snapshot.info.name = fold.name;
    pending = Take(std::move(request));
    ++folds.fold_snapshots;
    folds.allowance.ChargeSince(start, RecentSearchTime());
  }
  if (has_snapshot || !folds.discounts.is_settled()) folds.discounts.Add(fold, std::move(pending));
  SettleDiscounts(folds);
}

std::optional<uint64_t> TakeLeftAt() {
  const uint64_t block = PerProcess<Signs>().left_at.exchange(0);
  return block != 0 ? std::optional(block) : std::nullopt;
}

void Withdraw(Folds& folds) {
  Recorder& recorder = Recorder::Get();
  if (folds.count != 0) {
    for (const format::Fold& fold : FoldRecorder::Get().Folds()) {
      if (!fold.snapshot.empty()) RemoveSnapshot(recorder.Folder() + "/" + fold.snapshot);
    }
    FoldRecorder::Get().WithdrawFoundFolds();
  }
  folds.discounts = {};
  folds.is_open = folds.is_untrained = false;
  folds.count = 0;
  folds.end_block = 0;
  PerProcess<Signs>().has_folds = false;
  PerProcess<Signs>().loop_thread = 0;
}

void Repeat(Folds& folds, const folds::Repetition& repetition, const folds::Place& place,
            const folds::Moment& now) {
  Recorder& recorder = Recorder::Get();
  const bool is_native = place.calls.back().flow == nullptr;
  const uint32_t stack = is_native ? recorder.CurrentStack() : 0;
  const folds::Moment& earlier = repetition.earlier;
  const bool is_new_loop =
      !folds.is_open && earlier.block >= folds.end_block && repetition.is_first;
  if (is_new_loop) folds.early_sites = FoldRecorder::Get().SitesOfFirstStacks(earlier.stack_count);
  const bool has_snapshot = is_new_loop || MaySnapshotFold(folds);

  // A pass may allocate before it builds its model. It did so from the same stacks the first time.
  // Every boundary must be exact: any fold may turn out to be the last, or to be what is kept.
  FoldRecorder::Sites used;
  const uint64_t first_block = FoldRecorder::Get().FirstBlockFrom(
      folds.early_sites, std::max(now.last_work, folds.end_block), now.block, &used);
  if (is_new_loop) {
    Begin(folds, repetition.earlier_text, earlier.time,
          FoldRecorder::Get().FirstBlockFrom(used, std::max(earlier.last_work, folds.end_block),
                                             earlier.block),
          stack);
  }
  folds.place = place;
  folds.loop = repetition.loop;
  TakeLeftAt();
  if (folds.is_open) End(folds, Ending::kNextModel, first_block, has_snapshot);
  Begin(folds, place.text, recorder.PositionNow().time, std::max(first_block, folds.end_block),
        stack);

  folds.is_untrained = !internal::has_trained;
  folds.has_many_threads |= folds.thread != 0 && folds.thread != gettid();
  folds.thread = gettid();
  PerProcess<Signs>().loop_thread = folds.has_many_threads ? 0 : folds.thread;
  // The handlers that were registered last run first, so this comes before the destructors of the
  // statics so far, which may be what holds the folds' leftovers.
  if (is_native && std::has_single_bit(folds.count)) std::atexit([] { Guarded(EndAtExit); });
}

// Returns whether TakeStepSnapshot is due.
bool AddStep(bool is_forward) {
  const Recorder::Position position = Recorder::Get().PositionNow();
  Signs& signs = PerProcess<Signs>();
  const MutexLock lock(signs.mutex);
  signs.last_step = position.next_block;
  signs.recogniser.AddModelCall();
  signs.aftermath.AddStep(position.live_bytes);
  if (!signs.recogniser.has_learner()) signs.last_work = signs.last_step;
  if (!is_forward && signs.counter.steps().is_forward) signs.counter = folds::StepCounter(false);
  const Trend trend = signs.counter.Add(position.next_block, position.live_bytes);
  if (trend == Trend::kNotDue || signs.has_folds) return false;
  signs.trend = trend;
  return true;
}

void AddTrainingPlace() {
  Signs& signs = PerProcess<Signs>();
  {
    const MutexLock lock(signs.mutex);
    if (!signs.recogniser.wants_training_place()) return;
  }
  const folds::Place place = folds::NativePlace(stack::Describe().return_addresses);
  const MutexLock lock(signs.mutex);
  signs.recogniser.AddTrainingPlace(place);
}

void NoteAftermath() {
  Signs& signs = PerProcess<Signs>();
  const Aftermath aftermath = [&] {
    const MutexLock lock(signs.mutex);
    return signs.aftermath;
  }();
  for (const std::string& note : aftermath.Notes(Recorder::Get().LiveBlocks()))
    Recorder::Get().AddNote(note);
}

}  // namespace

void Start() { internal::is_on = GetSettings().finds_folds; }

std::optional<folds::Loop> AddParameter(uintptr_t tensor, const folds::Place& place) {
  const std::shared_ptr<const stack::ModuleList> modules = stack::CurrentModules();
  heap::Rtti rtti(*modules);
  const Recorder::Position position = Recorder::Get().PositionNow();
  const uint64_t own = Recorder::Get().TensorAt(heap::DataOfTensor(tensor, rtti));
  folds::Moment now{position.time, position.next_block, 0, position.stack_count};
  std::optional<folds::Repetition> repetition;
  {
    Signs& signs = PerProcess<Signs>();
    const MutexLock lock(signs.mutex);
    now.last_work = signs.last_work;
    // A parameter may also be made around an old tensor.
    if (own != 0 && own + 1 == now.block) now.block = own;
    repetition = signs.recogniser.AddParameter(tensor, place, now);
  }
  if (!repetition) return std::nullopt;
  const Turn turn;
  if (!turn || !IsOn()) return std::nullopt;
  Repeat(turn.folds, *repetition, place, now);
  return repetition->loop;
}

void AddGradient(uintptr_t tensor, uint32_t (*version_of)(uintptr_t tensor)) {
  Signs& signs = PerProcess<Signs>();
  {
    const MutexLock lock(signs.mutex);
    if (!signs.recogniser.IsParameter(tensor)) return;
  }
  const uint32_t version = version_of(tensor);
  const MutexLock lock(signs.mutex);
  signs.recogniser.AddGradient(tensor, version);
  signs.last_work = signs.last_step;
}

void SettleFolds() {
  if (!PerProcess<Signs>().awaits_discount) return;
  if (const Turn turn; turn) SettleDiscounts(turn.folds);
}

void AddBackwardPass(bool may_snapshot) {
  CollectSnapshots();
  if (!IsOn()) return;
  if (!internal::has_trained.exchange(true)) {
    // The models that were only called so far were being made ready for this.
    if (const Turn turn; turn && turn.folds.is_untrained) Withdraw(turn.folds);
  }
  SettleFolds();
  AddTrainingPlace();
  if (AddStep(false) && may_snapshot) TakeStepSnapshot();
}

bool AddModelCall() { return AddStep(true); }

void TakeStepSnapshot() {
  const Turn turn;
  Folds& folds = turn.folds;
  if (!turn || !IsOn() || folds.count != 0) return;
  Signs& signs = PerProcess<Signs>();
  const Trend trend = [&] {
    const MutexLock lock(signs.mutex);
    return std::exchange(signs.trend, Trend::kNotDue);
  }();
  if (trend == Trend::kLevel) RemoveStepSnapshot(folds);
  if (trend != Trend::kGrowing || !MaySnapshot(folds, folds.step_snapshots, kFreeStepSnapshots))
    return;
  const timing::Pause pause;
  const auto start = Allowance::Clock::now();
  format::Snapshot snapshot = BeginSnapshot(0, LookAround());
  snapshot.info.name = "step " + std::to_string(snapshot.info.steps.count - 1);
  Take({std::move(snapshot), format::kStepsFile});
  ++folds.step_snapshots;
  folds.allowance.ChargeSince(start, RecentSearchTime());
}

bool LeaveLoop() {
  Signs& signs = PerProcess<Signs>();
  uint64_t none = 0;
  return IsOn() && signs.loop_thread == gettid() &&
         signs.left_at.compare_exchange_strong(none, Recorder::Get().PositionNow().next_block);
}

void EndLoopIfLeft() {
  if (PerProcess<Signs>().left_at != 0) EndLoop();
}

void EndLoop() {
  Signs& signs = PerProcess<Signs>();
  const Turn turn;
  Folds& folds = turn.folds;
  if (!turn || !IsOn() || !folds.is_open || signs.loop_thread != gettid()) return;
  // Only an inner loop ends again and again. The fold then goes on until the next model.
  if (folds.has_ended_loop && !MaySnapshotFold(folds)) return;
  folds.has_ended_loop = true;
  signs.loop_thread = 0;
  End(folds, Ending::kEndOfLoop, TakeLeftAt(), true);
}

bool EndAtExit() {
  const bool was_on = internal::is_on.exchange(false);
  const Turn turn(kLongestWaitInMilliseconds);
  if (was_on && turn && turn.folds.count != 0) {
    // A loop that was left on another thread ends here too, with what came after it.
    const bool was_left = !turn.folds.is_open || PerProcess<Signs>().left_at != 0;
    if (turn.folds.is_open) End(turn.folds, Ending::kExit, TakeLeftAt(), true);
    if (was_left) NoteAftermath();
  }
  return PerProcess<Signs>().has_folds;
}

void GiveWay() {
  if (!internal::is_on.exchange(false) && !PerProcess<Signs>().has_folds) return;
  const Turn turn(kLongestWaitInMilliseconds);
  if (!turn) return;
  RemoveStepSnapshot(turn.folds);
  Withdraw(turn.folds);
  Signs& signs = PerProcess<Signs>();
  const MutexLock lock(signs.mutex);
  signs.counter = folds::StepCounter();
}

format::Steps StepsSoFar() {
  Signs& signs = PerProcess<Signs>();
  const MutexLock lock(signs.mutex);
  return signs.has_folds || signs.counter.steps().count == 0 ? format::Steps{}
                                                             : signs.counter.steps();
}

}  // namespace vramtrace::session::found
