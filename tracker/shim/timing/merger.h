// Lays the samples of the training thread beside the GPUs' work, and sums both into slices.
// Not thread-safe.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "tracker/common/format/slices.h"

namespace vramtrace::timing {

// A kernel, copy or fill that a GPU has finished.
struct Work {
  enum Kind : uint8_t {
    kKernel,
    kCollective,
    kFill,
    kPageableIn,
    kPinnedIn,
    kPageableOut,
    kPinnedOut,
    kOnDevice,
    kLost,  // It has no times of its own.
  };
  Time begin = 0;
  Time end = 0;
  Kind kind = kKernel;
  format::Device device = 0;
  uint64_t bytes = 0;
  bool is_new = false;  // No such kernel has run before.
  bool is_in_graph = false;
};

// What the training thread was doing. It stands for the time since the previous sample.
struct Sample {
  Time time = 0;
  Time weight = 0;
  format::Doing doing = format::Doing::kComputing;
  uint32_t stack = 0;
  bool is_preparing = false;  // It imports or compiles.
  Time process_cpu = 0;
  Time thread_cpu = 0;
  double load = 0;  // The share of the cores' time that was busy, in the last reading.
  // The share of the thread's time spent waiting for a core, likewise.
  double delay = 0;
};

struct Event {
  enum Kind : uint8_t {
    kCut,
    kStep,
    kPause,
    kResume,
    kGpuKnown,    // The GPUs' work is known from here on.
    kGpuUnknown,  // It is not.
    kWindow,      // The traced steps from here to kTracingOff stand for the untraced ones after it.
    kTracingOff,  // Launches are not traced, to save their cost.
    kTracingOn,   // They are again, and all that was traced before has been added.
    kInfer,  // Internal: the last traced work has ended, and the GPU's work is now extrapolated.
  };
  Time time = 0;
  Kind kind = kCut;
  Time stalled_at = kNever;  // For kTracingOn: when the untraced steps stopped coming, if they did.
  double speed = 1;  // For kTracingOn and kInfer: how much faster they came than the traced.
};

class Merger {
 public:
  explicit Merger(Time start) : now_(start), resumed_at_(start) {}

  // Samples come in order, and the rest in any.
  void Add(const Sample& sample) { samples_.push_back(sample); }
  void Add(const Event& event) { events_.emplace(event.time, event); }
  void Add(const std::vector<Work>& works);

  // All that began before `until` has been added. Returns the slices that are finished.
  std::vector<format::Slice> Advance(Time until);

  // Whether launches were lately so many that tracing them costs time, and the GPU waited for them.
  bool is_tracing_costly() const { return is_tracing_costly_; }

 private:
  enum class Coverage : uint8_t { kGpuUnknown, kTraced, kInferred };

  bool PlaceUntracedPeriod(Time off_time, Time until);
  void Handle(const Event& event);
  void AddPiece(Time end);
  void Infer(format::Slice& piece) const;
  void AddWork(const Work& work, Time end, format::Slice& piece);
  void AddSample(const Sample& sample, format::Slice& piece);
  void Close(bool is_cut);

  std::deque<Work> works_;  // In order of beginning.
  std::deque<Sample> samples_;
  std::multimap<Time, Event> events_;
  std::vector<format::Slice> finished_;

  Time now_;
  Time resumed_at_;
  int pauses_ = 0;
  uint64_t steps_ = 0;
  Coverage coverage_ = Coverage::kGpuUnknown;
  std::map<format::Device, Time> device_busy_until_;
  Time busy_until_ = 0;
  format::Slice window_;
  double speed_ = 1;

  // The latest sample in which the thread waited for a GPU, and how much of that wait has yet to be
  // blamed for idle time.
  Sample wait_;
  Time unblamed_wait_ = 0;
  bool is_waiting_ = false;

  format::Slice open_;
  bool has_first_use_ = false;
  Time preparing_ = 0;
  Time starved_ = 0;
  bool is_tracing_costly_ = false;
};

}  // namespace vramtrace::timing
