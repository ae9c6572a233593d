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

// Both gaps of a snapshot whose graph was left out: to save time, to save memory, or because the
// copy of the process that was searching for it did not get to the end.
inline constexpr char kSpacedOut[] = "the folds were too short for each to have a holder graph";
inline constexpr char kNoRoom[] = "the host had too little free memory to search for holders";
inline constexpr char kUnfinished[] = "the search for holders was stopped before its end";

inline bool IsGraphLeftOut(const SnapshotInfo& info) {
  return info.native_gap == kSpacedOut || info.native_gap == kNoRoom ||
         info.native_gap == kUnfinished;
}

// The snapshot that has the graph which was taken for such a fold after all.
inline std::string LateGraphFile(const std::string& fold_file) { return "after-" + fold_file; }

// As WriteSnapshot. `basis` is null for one that stands alone.
int WriteSnapshot(const Snapshot& snapshot, const Basis* basis, const std::string& path);

}  // namespace vramtrace::format
