// Release 0.1.0 recorded any short key. This takes them out again, so that no report repeats them.
#pragma once

#include <string>
#include <string_view>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::privacy {

// Leaves the names of edges, parameters and layers as the shim now records them.
void MaskKeys(format::Snapshot& snapshot);

// The same for one parameter's or layer's name, such as "encoder.0.weight".
std::string MaskDottedName(std::string_view name);

}  // namespace vramtrace::privacy
