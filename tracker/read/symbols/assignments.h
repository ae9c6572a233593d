// Reads from Python source which variables a statement assigns, and where they are deleted.
#pragma once

#include <span>
#include <string>

#include "tracker/common/format/names.h"

namespace vramtrace::symbols {

// Sets the `targets` and `deleted_at` of each of `texts`, which are in order of line. `lines` is
// the whole file, masked. `model.to(device)` counts as an assignment, since it makes new weights.
void FindAssignments(std::span<const std::string> lines, std::span<format::SourceText> texts);

}  // namespace vramtrace::symbols
