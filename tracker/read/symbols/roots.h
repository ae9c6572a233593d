// Names the words of native roots: globals, thread-locals and stack frames.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/read/symbols/frame_variables.h"
#include "tracker/read/symbols/modules.h"
#include "tracker/read/symbols/words.h"

namespace vramtrace::symbols {

class Roots {
 public:
  Roots(const format::Snapshot& snapshot, const Modules& modules, Types& types);

  // Empty if the edge is not from a native root, or if nothing is known of its word.
  std::optional<Word> WordAt(const format::Edge& edge);

  // The function of a frame. Empty for other nodes, and if it is not known.
  std::optional<format::NodeName> NameOf(uint32_t node) const;

 private:
  std::optional<Word> StaticWordAt(Binary& binary, uint64_t offset, bool is_thread_local);

  const format::Snapshot& snapshot_;
  const Modules& modules_;
  Types& types_;
  absl::flat_hash_map<uint32_t, Call> callees_;  // By the calling frame's node.
  absl::node_hash_map<std::tuple<Binary*, uint64_t, Binary*, uint64_t>, FrameVariables> frames_;
  absl::flat_hash_map<const char*, std::string> variable_names_;  // By symbol.
};

}  // namespace vramtrace::symbols
