// The gate's options, and its exit status.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "tools/cli/commands.h"
#include "tracker/analysis/gate/gate.h"

namespace vramtrace::cli {

struct Gate {
  // Prints the judgement on standard error, and returns the exit status that it calls for.
  int Conclude(const gate::Judgement& judgement, bool in_full) const;

  gate::Rules rules;
  bool fails_if_incomplete = true;
};

// Nothing if no option asks for one. It reads the files now, before a long run rather than after.
absl::StatusOr<std::optional<Gate>> MakeGate(const GateOptions& options);

}  // namespace vramtrace::cli
