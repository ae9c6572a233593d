// One process's history as the pickle that torch.cuda.memory._dump_snapshot() writes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tracker/read/trace/trace.h"
#include "tracker/report/export/output.h"

namespace vramtrace::exports {

// Each device keeps its last `most_events`, as PyTorch's own recorder would.
absl::Status WritePyTorch(trace::Trace& trace, uint64_t most_events, Output& output,
                          std::vector<std::string>& notes);

}  // namespace vramtrace::exports
