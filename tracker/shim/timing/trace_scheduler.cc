#include "tracker/shim/timing/trace_scheduler.h"

#include <algorithm>

namespace vramtrace::timing {
namespace {

// Tracing is turned off only after this many steps in a row of similar length, each this short.
constexpr int kSteadyStepsToTurnOff = 4;
constexpr Time kLongestStepToTurnOff = kSecond / 2;
constexpr int kFewestWindowSteps = 2;  // Some loops call backward() twice.
constexpr Time kShortestWindow = 20 * kMillisecond;
// It stays off for a random multiple of the window, so about a tenth of the steps are traced.
constexpr Time kLeastOffPerWindow = 6;
constexpr Time kMostOffPerWindow = 14;
// Steps are similar if they are within a factor of two, give or take this.
constexpr Time kJitter = 3 * kMillisecond;

}  // namespace

std::vector<Event> TraceScheduler::AtStep(Time now, bool is_costly, bool is_drained) {
  const Time length = now - last_step_;
  last_step_ = now;
  const bool is_steady = length < 2 * typical_ + kJitter && 2 * length + kJitter > typical_;
  typical_ = is_steady ? typical_ + (length - typical_) / 8 : length;
  steady_steps_ = is_steady ? std::min(steady_steps_ + 1, kSteadyStepsToTurnOff) : 0;
  const bool may_turn_off = is_costly && steady_steps_ == kSteadyStepsToTurnOff &&
                            now >= trace_until_ && typical_ < kLongestStepToTurnOff;

  std::vector<Event> events;
  if (is_tracing_off_) {
    ++untraced_steps_;
    if ((may_turn_off && now < off_until_) || !is_drained) return events;
    events.push_back(TurnOn(now, kNever));
  }
  if (!may_turn_off) {
    window_steps_ = -1;
  } else if (++window_steps_ == 0) {
    window_start_ = now;
    events.push_back({now, Event::kWindow});
  } else if (window_steps_ >= kFewestWindowSteps && now - window_start_ >= kShortestWindow) {
    const Time window = now - window_start_;
    off_until_ = now + std::uniform_int_distribution<Time>(kLeastOffPerWindow * window,
                                                           kMostOffPerWindow * window)(random_);
    is_tracing_off_ = true;
    traced_step_ = window / window_steps_;
    off_since_ = now;
    untraced_steps_ = 0;
    window_steps_ = -1;
    events.push_back({now, Event::kTracingOff});
  }
  return events;
}

std::vector<Event> TraceScheduler::AtTick(Time now, bool is_drained) {
  const bool has_stalled = now - last_step_ >= 2 * typical_ + kJitter;
  if (!is_tracing_off_ || !is_drained || (!has_stalled && now >= trace_until_)) return {};
  return {TurnOn(now, std::min(now, last_step_ + typical_))};
}

Event TraceScheduler::TurnOn(Time now, Time stalled_at) {
  is_tracing_off_ = false;
  Event resumed{now, Event::kTracingOn, stalled_at};
  if (last_step_ > off_since_) {
    resumed.speed = static_cast<double>(traced_step_ * untraced_steps_) /
                    static_cast<double>(last_step_ - off_since_);
  }
  return resumed;
}

void TraceScheduler::TraceUntil(Time time) { trace_until_ = std::max(trace_until_, time); }

}  // namespace vramtrace::timing
