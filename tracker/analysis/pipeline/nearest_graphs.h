// Finds the holder graphs on either side of a fold that was left without one.
#pragma once

#include <string>

#include "tracker/analysis/leaks/witnesses.h"
#include "tracker/analysis/pipeline/recording.h"

namespace vramtrace::recording {

struct NearestGraphs {
  analysis::Witnesses witnesses;
  std::string note;  // Says which files they are.
};

// Empty unless `snapshot`, which is at `path`, had its graph left out to save time.
NearestGraphs FindNearestGraphs(Reader& reader, const std::string& path,
                                const format::Snapshot& snapshot);

// Saves a snapshot's names in its file. A brief one stays brief, and most have no names to add.
void NameSnapshot(Reader& reader, const std::string& path);

}  // namespace vramtrace::recording
