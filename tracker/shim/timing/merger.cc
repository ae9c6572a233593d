#include "tracker/shim/timing/merger.h"

#include <algorithm>
#include <utility>

namespace vramtrace::timing {
namespace {

using format::Doing;
using format::Slice;

constexpr Time kSliceLength = 100 * kMillisecond;
constexpr uint64_t kStepsThatCut = 3;  // The command may take these for warm-up.

// A GPU takes up to this long to start work that is already in its queue.
constexpr Time kQueuedGap = 8 * kMicrosecond;
// A framework takes up to this long from one operation to the next.
constexpr Time kLaunchGap = 300 * kMicrosecond;
// Samples overcount some short waits and miss others, so this much unblamed wait is carried over.
constexpr Time kCarriedWait = 10 * kMillisecond;
// Idle time beyond this is not blamed on the wait before it.
constexpr Time kLongestBlamedGap = 150 * kMillisecond;
// Extrapolation ends at most this long after tracing resumes.
constexpr Time kLongestResumeLag = kSecond;

// Tracing takes several µs a launch, which from this rate on is 1% or more.
constexpr Time kCostlyLaunchInterval = 250 * kMicrosecond;
// Tracing counts as costly only if the GPU also waits for launches for 1/50 of the time.
constexpr Time kTimePerStarvedTime = 50;
// A slice is warm-up if over a quarter of it imports or compiles, and shows the cost of tracing if
// over a quarter is traced.
constexpr int kSignificantPart = 4;

bool IsInDriver(Doing doing) {
  return doing >= Doing::kSynchronizing && doing <= Doing::kEmptyingCache;
}

bool IsOwnWork(Doing doing) { return doing == Doing::kComputing || doing == Doing::kMaybeLoading; }

// How much further the work takes `busy_until`, within [begin, end).
Time Cover(const Work& work, Time begin, Time end, Time& busy_until) {
  const Time added = std::min(work.end, end) - std::max({work.begin, busy_until, begin});
  busy_until = std::max(busy_until, work.end);
  return std::max<Time>(added, 0);
}

}  // namespace

void Merger::Add(const std::vector<Work>& works) {
  if (works.empty()) return;
  const auto is_earlier = [](const Work& a, const Work& b) { return a.begin < b.begin; };
  const auto added = works_.insert(works_.end(), works.begin(), works.end());
  std::sort(added, works_.end(), is_earlier);
  std::inplace_merge(works_.begin(), added, works_.end(), is_earlier);
}

std::vector<Slice> Merger::Advance(Time until) {
  for (;;) {
    const Time next_event = events_.empty() ? kNever : events_.begin()->first;
    if (next_event <= now_) {
      const Event event = events_.begin()->second;
      if (event.kind == Event::kTracingOff && !PlaceUntracedPeriod(event.time, until)) break;
      events_.erase(events_.begin());
      Handle(event);
    } else if (now_ < until) {
      const Time full_at = now_ + kSliceLength - static_cast<Time>(open_.time);
      AddPiece(std::min({until, next_event, pauses_ > 0 ? kNever : full_at}));
      if (std::cmp_greater_equal(open_.time, kSliceLength)) Close(false);
    } else {
      break;
    }
  }
  return std::exchange(finished_, {});
}

// Finds the GPU's side of the untraced period that starts at `off_time`. A GPU runs behind the
// thread that feeds it, so that lasts from the end of the last traced work to the start of the
// next. Returns false if those are not known yet.
bool Merger::PlaceUntracedPeriod(Time off_time, Time until) {
  const auto found = std::find_if(events_.begin(), events_.end(), [](const auto& one) {
    return one.second.kind == Event::kTracingOn;
  });
  if (found == events_.end() || found->first > until) return false;
  const Event resumed = found->second;
  Time begin = std::max(off_time, busy_until_);
  auto work = works_.begin();
  for (; work != works_.end() && work->begin < resumed.time; ++work)
    begin = std::max(begin, work->end);
  const Time lag = begin - off_time;
  Time end = std::min(resumed.stalled_at + lag, resumed.time + kLongestResumeLag);
  if (work != works_.end()) end = std::min(end, work->begin);
  // Whatever ends a slice must not wait for work that may never come.
  for (auto later = std::next(found); later != events_.end(); ++later) {
    if (later->second.kind == Event::kGpuUnknown || later->second.kind == Event::kPause)
      end = std::min(end, later->first);
  }
  if (end > until) return false;
  events_.erase(found);
  if (begin < end) {
    Add(Event{.time = begin, .kind = Event::kInfer, .speed = resumed.speed});
    events_.emplace_hint(events_.lower_bound(end), end, Event{end, Event::kGpuKnown});
  }
  return true;
}

void Merger::Handle(const Event& event) {
  switch (event.kind) {
    case Event::kCut:
      return Close(true);
    case Event::kStep:
      if (++steps_ <= kStepsThatCut) Close(true);
      ++open_.steps;
      return;
    case Event::kPause:
      ++pauses_;
      return Close(true);
    case Event::kResume:
      pauses_ = std::max(pauses_ - 1, 0);
      resumed_at_ = now_;
      unblamed_wait_ = 0;
      return;
    case Event::kGpuKnown:
      if (coverage_ == Coverage::kInferred) window_ = {};
      coverage_ = Coverage::kTraced;
      return;
    case Event::kGpuUnknown:
      coverage_ = Coverage::kGpuUnknown;
      return;
    case Event::kInfer:
      if (coverage_ == Coverage::kTraced) coverage_ = Coverage::kInferred;
      speed_ = event.speed;
      return;
    case Event::kWindow:
      // After an untraced period, the window begins when the extrapolation ends.
      if (coverage_ != Coverage::kInferred) window_ = {};
      return;
    case Event::kTracingOff:
    case Event::kTracingOn:
      return;
  }
}

void Merger::AddPiece(Time end) {
  Slice piece{.time = static_cast<uint64_t>(end - now_)};
  const auto carried = [&](Time until) { return std::clamp(until, now_, end) - now_; };
  piece.busy = carried(busy_until_);
  for (const auto& [device, until] : device_busy_until_) {
    if (until > now_) WorkOf(piece, device).busy = carried(until);
  }
  const auto add_works_before = [&](Time time) {
    for (; !works_.empty() && works_.front().begin < time; works_.pop_front())
      AddWork(works_.front(), end, piece);
  };
  for (; !samples_.empty() && samples_.front().time < end; samples_.pop_front()) {
    add_works_before(samples_.front().time + 1);
    if (pauses_ == 0) AddSample(samples_.front(), piece);
  }
  add_works_before(end);

  if (coverage_ == Coverage::kTraced) {
    piece.watched = piece.traced = piece.time;
  } else {
    piece.busy = 0;
    piece.devices.clear();
  }
  if (coverage_ == Coverage::kInferred && window_.watched != 0) Infer(piece);
  if (pauses_ == 0) {
    if (coverage_ == Coverage::kTraced) timing::Add(piece, 1, window_);
    if (open_.time == 0) open_.begin = now_;
    open_.end = end;
    timing::Add(piece, 1, open_);
  }
  now_ = end;
}

// Each step gives the GPU as much work as a traced one did, though it takes less time.
void Merger::Infer(Slice& piece) const {
  const auto ratio = [](uint64_t part, uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
  };
  const double by_steps = ratio(piece.time, window_.watched) * speed_;
  AddGpuWork(window_, std::min(by_steps, ratio(piece.time, window_.busy)), piece);
  piece.watched = piece.time;
  AddIdle(window_, ratio(piece.time - piece.busy, window_.watched - window_.busy), piece);
}

void Merger::AddWork(const Work& work, Time end, Slice& piece) {
  if (work.kind == Work::kLost) {
    ++piece.lost;
    return;
  }
  if (const Time gap = work.begin - std::max(busy_until_, now_); gap > kQueuedGap) starved_ += gap;
  has_first_use_ |= work.is_new && pauses_ == 0;
  format::DeviceWork& total = WorkOf(piece, work.device);
  piece.busy += Cover(work, now_, end, busy_until_);
  total.busy += Cover(work, now_, end, device_busy_until_[work.device]);
  const Time length = work.end - work.begin;
  if (work.kind <= Work::kCollective) {
    ++total.launches;
    total.graph_launches += work.is_in_graph ? 1 : 0;
    CountLength(length, total.lengths);
  }
  if (work.kind == Work::kCollective) total.communicating += length;
  if (work.kind >= Work::kPageableIn && work.kind <= Work::kPinnedOut) total.copying += length;
  if (work.kind == Work::kPageableIn) total.pageable_in += work.bytes;
  if (work.kind == Work::kPinnedIn) total.pinned_in += work.bytes;
  if (work.kind == Work::kPageableOut) total.pageable_out += work.bytes;
  if (work.kind == Work::kPinnedOut) total.pinned_out += work.bytes;
  if (work.kind == Work::kOnDevice) total.on_device += work.bytes;
}

// While a thread waits for a GPU, the GPU works. The harm comes afterwards, when the thread has
// nothing queued: without the wait it would have been that much further on. So the idle time that
// follows is blamed on the wait, up to the wait's length.
void Merger::AddSample(const Sample& sample, Slice& piece) {
  const Time weight = std::clamp<Time>(sample.time - resumed_at_, 0, sample.weight);
  TallyOf(piece, sample.doing, sample.stack).time += weight;
  piece.process_cpu += sample.process_cpu;
  piece.thread_cpu += sample.thread_cpu;
  piece.loaded += static_cast<uint64_t>(sample.load * static_cast<double>(weight));
  piece.delayed += static_cast<uint64_t>(sample.delay * static_cast<double>(weight));
  preparing_ += sample.is_preparing ? weight : 0;
  has_first_use_ |= sample.doing == Doing::kTuning;
  if (coverage_ != Coverage::kTraced) return;

  const bool is_busy = busy_until_ > sample.time;
  const Time gap = is_busy ? 0 : (works_.empty() ? kNever : works_.front().begin) - busy_until_;
  const bool was_waiting = std::exchange(is_waiting_, IsInDriver(sample.doing));
  if (is_waiting_ && gap <= kQueuedGap) {
    unblamed_wait_ =
        (was_waiting ? unblamed_wait_ : std::min(unblamed_wait_, kCarriedWait)) + weight;
    wait_ = sample;
  }
  if (is_busy) return;
  if (gap <= kQueuedGap) {
    TallyOf(piece, Doing::kLaunching, sample.stack).idle += weight;
  } else if (!IsOwnWork(sample.doing)) {
    TallyOf(piece, sample.doing, sample.stack).idle += weight;
  } else {
    if (sample.time - busy_until_ > kLongestBlamedGap) unblamed_wait_ = 0;
    const Time blamed = std::min(unblamed_wait_, weight);
    unblamed_wait_ -= blamed;
    if (blamed > 0) TallyOf(piece, wait_.doing, wait_.stack).idle += blamed;
    TallyOf(piece, gap <= kLaunchGap ? Doing::kLaunching : sample.doing, sample.stack).idle +=
        weight - blamed;
  }
}

void Merger::Close(bool is_cut) {
  if (open_.time != 0) {
    const auto time = static_cast<Time>(open_.time);
    if (has_first_use_ || preparing_ > time / kSignificantPart) open_.warm_up = open_.time;
    Time launches = 0;
    for (const format::DeviceWork& work : open_.devices)
      launches += static_cast<Time>(work.launches);
    if (open_.traced > open_.time / kSignificantPart) {
      is_tracing_costly_ = open_.warm_up == 0 && launches * kCostlyLaunchInterval > time &&
                           starved_ * kTimePerStarvedTime > static_cast<Time>(open_.traced);
    }
    finished_.push_back(std::exchange(open_, {}));
    has_first_use_ = false;
    preparing_ = starved_ = 0;
  }
  open_.is_cut |= is_cut;
}

}  // namespace vramtrace::timing
