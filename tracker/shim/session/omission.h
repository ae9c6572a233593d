// Marks a snapshot as lacking its holder graph. Call these inside Guarded().
#pragma once

#include <string>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::session {

using format::GraphOmission;

inline std::string Explain(GraphOmission why) {
  switch (why) {
    case GraphOmission::kToSaveTime:
      return "the folds were too short for each to have a holder graph";
    case GraphOmission::kLowMemory:
      return "the host had too little free memory to search for holders";
    case GraphOmission::kUnfinished:
      return "the search for holders was stopped before its end";
    default:
      return "";
  }
}

// kNone takes the mark off again.
inline void OmitGraph(format::Snapshot& snapshot, GraphOmission why) {
  snapshot.nodes = {};
  snapshot.edges = {};
  snapshot.info.omission = why;
  snapshot.info.python_gap = snapshot.info.native_gap = Explain(why);
  snapshot.info.is_python_unsupported = false;
}

inline void NoteOmission(GraphOmission why) {
  recorder::Recorder::Get().AddNote("A snapshot has no holder graph: " + Explain(why) + ".");
}

}  // namespace vramtrace::session
