// A snapshot as a trace: its live blocks, and no events.
#pragma once

#include <memory>

#include "tracker/common/format/snapshot.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::trace {

std::unique_ptr<Trace> TraceOf(format::Snapshot snapshot);

}  // namespace vramtrace::trace
