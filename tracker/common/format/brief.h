// A brief snapshot ends one of many short folds. It has no holder graph, and its file has only what
// changed since another fold's in the same folder, so that a run's files grow in step with it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {

// The file's folds replace those of the basis from the first one's id on. Its notes, blocks, owners
// and parts of stacks join those of the basis, or replace the ones with the same id.
struct Basis {
  std::string file;
  uint64_t time = 0;  // Of that snapshot.
  std::vector<uint64_t> freed_blocks;
  VRAMTRACE_RECORD(44, file, time, freed_blocks)
};

// The file of the graph that was taken later for a fold whose own snapshot has none.
inline std::string LateGraphFile(const std::string& fold_file) { return "after-" + fold_file; }

// As WriteSnapshot. `basis` is null for one that stands alone.
int WriteSnapshot(const Snapshot& snapshot, const Basis* basis, const std::string& path);

}  // namespace vramtrace::format
