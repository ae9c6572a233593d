// One of PyTorch's snapshots as a trace, for the HTML report and the exports.
#pragma once

#include <memory>

#include "tracker/history/trace.h"
#include "tracker/pytorch/snapshot.h"

namespace vramtrace::pytorch {

std::unique_ptr<history::Trace> TraceOf(Snapshot snapshot);

}  // namespace vramtrace::pytorch
