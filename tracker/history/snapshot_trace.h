// A snapshot as a trace: its live blocks, and no events.
#pragma once

#include <memory>

#include "tracker/format/snapshot.h"
#include "tracker/history/trace.h"

namespace vramtrace::history {

std::unique_ptr<Trace> TraceOf(format::Snapshot snapshot);

}  // namespace vramtrace::history
