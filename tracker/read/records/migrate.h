// Brings what release 0.1.0 wrote up to date, so that no other module need know of older files.
#pragma once

#include <string>
#include <string_view>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {

// Sets the typed fields of SnapshotInfo that the release expressed only in words, and masks keys.
void Migrate(Snapshot& snapshot);

}  // namespace vramtrace::format

namespace vramtrace::privacy {

// The release recorded any short key. This masks the names of edges, parameters and layers as the
// shim now does, so that no report repeats a user's data.
void MaskKeys(format::Snapshot& snapshot);

// The same for one parameter's or layer's name, such as "encoder.0.weight".
std::string MaskDottedName(std::string_view name);

}  // namespace vramtrace::privacy
