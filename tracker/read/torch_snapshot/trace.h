// One of PyTorch's snapshots as a trace, for the HTML report and the exports.
#pragma once

#include <memory>

#include "tracker/read/torch_snapshot/snapshot.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::torch_snapshot {

std::unique_ptr<trace::Trace> TraceOf(Snapshot snapshot);

}  // namespace vramtrace::torch_snapshot
