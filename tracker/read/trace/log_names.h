// Names for the stacks of a log, which itself has only addresses.
#pragma once

#include <string>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::trace {

// Takes them from the binaries and sources, and from the snapshots in `folder`, which were named
// where the program ran. Its notes are then only those on binaries that could not be used.
void NameStacks(const std::string& folder, format::Snapshot& stacks);

}  // namespace vramtrace::trace
