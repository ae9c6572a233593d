// When CUPTI is asked to trace, and when it is left to others. Call these inside Guarded().
#pragma once

#include <string>
#include <vector>

#include "tracker/shim/timing/merger.h"

namespace vramtrace::timing::gpu {

// Only the first call counts. Not during a capture.
void Start();
void NoteLateAttach();  // A profiler may have begun before the hooks were there to see it.

void AtStep(bool is_tracing_costly);
void AtFold();
void BeforeGraph();
void AtTick();

// Gives CUPTI up for good. `why` becomes a note, unless it is empty.
void Stop(const std::string& why);
void GiveWay();  // To a profiler that is about to use CUPTI.

struct Updates {
  std::vector<Work> works;
  std::vector<Event> events;
  std::vector<std::string> notes;
  Time complete_until = 0;
};
Updates TakeUpdates();

}  // namespace vramtrace::timing::gpu
