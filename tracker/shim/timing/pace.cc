#include "tracker/shim/timing/pace.h"

#include <algorithm>

namespace vramtrace::timing {
namespace {

constexpr int kSteadyStepsToRest = 4;
constexpr Time kLongestStepToRest = kSecond / 2;
constexpr int kFewestWindowSteps = 2;  // Some loops call backward() twice.
constexpr Time kShortestWindow = 20 * kMillisecond;
constexpr Time kLeastRestPerWindow = 6;
constexpr Time kMostRestPerWindow = 14;
constexpr Time kJitter = 3 * kMillisecond;

}  // namespace

std::vector<Event> Pace::AtStep(Time now, bool is_costly, bool is_drained) {
  const Time length = now - last_step_;
  last_step_ = now;
  const bool is_steady = length < 2 * typical_ + kJitter && 2 * length + kJitter > typical_;
  typical_ = is_steady ? typical_ + (length - typical_) / 8 : length;
  steady_steps_ = is_steady ? std::min(steady_steps_ + 1, kSteadyStepsToRest) : 0;
  const bool may_rest = is_costly && steady_steps_ == kSteadyStepsToRest && now >= trace_until_ &&
                        typical_ < kLongestStepToRest;

  std::vector<Event> events;
  if (is_resting_) {
    ++rest_steps_;
    if ((may_rest && now < rest_until_) || !is_drained) return events;
    events.push_back(Wake(now, kNever));
  }
  if (!may_rest) {
    window_steps_ = -1;
  } else if (++window_steps_ == 0) {
    window_start_ = now;
    events.push_back({now, Event::kWindow});
  } else if (window_steps_ >= kFewestWindowSteps && now - window_start_ >= kShortestWindow) {
    const Time window = now - window_start_;
    rest_until_ = now + std::uniform_int_distribution<Time>(kLeastRestPerWindow * window,
                                                            kMostRestPerWindow * window)(random_);
    is_resting_ = true;
    traced_step_ = window / window_steps_;
    rest_start_ = now;
    rest_steps_ = 0;
    window_steps_ = -1;
    events.push_back({now, Event::kRest});
  }
  return events;
}

std::vector<Event> Pace::AtTick(Time now, bool is_drained) {
  const bool has_stalled = now - last_step_ >= 2 * typical_ + kJitter;
  if (!is_resting_ || !is_drained || (!has_stalled && now >= trace_until_)) return {};
  return {Wake(now, std::min(now, last_step_ + typical_))};
}

Event Pace::Wake(Time now, Time stalled_at) {
  is_resting_ = false;
  Event wake{now, Event::kWake, stalled_at};
  if (last_step_ > rest_start_) {
    wake.speed = static_cast<double>(traced_step_ * rest_steps_) /
                 static_cast<double>(last_step_ - rest_start_);
  }
  return wake;
}

void Pace::TraceUntil(Time time) { trace_until_ = std::max(trace_until_, time); }

}  // namespace vramtrace::timing
