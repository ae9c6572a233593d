// What is known of each chunk of the native heap: first from its RTTI, then from pointers to it.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "tracker/common/format/graph.h"
#include "tracker/read/symbols/control_block.h"
#include "tracker/read/symbols/words.h"

namespace vramtrace::symbols {

// How far a chunk's layout can be believed. A wrong one must not remove true edges.
enum class Trust : uint8_t {
  kCertain,   // From RTTI, or through owners alone.
  kLikely,    // Through a plain pointer, which may dangle.
  kDoubtful,  // Through a word that may be stale.
};

class Chunks {
 public:
  Chunks(const std::vector<format::Node>& nodes, Types& types);

  bool IsTyped(uint32_t node) const;
  Trust TrustOf(uint32_t node) const { return chunks_[node].trust; }

  // Types the edge's target as `word` says, unless better is known. Returns whether it did.
  bool TypeFromPointer(const format::Edge& edge, const Word& word, Trust trust);

  // Notes where the live part of a container's storage begins or ends, if `word` says.
  void SetLiveRange(const format::Edge& edge, const Word& word);

  // Empty if nothing is known of the edge's word.
  std::optional<Word> WordAt(const format::Edge& edge) const;

  std::optional<format::NodeName> NameOf(uint32_t node) const;

 private:
  struct Rtti {
    std::string name;  // For a control block, that of its object.
    std::optional<ControlBlock> control;
    const Type* type = nullptr;
    bool is_libtorch = false;
  };
  struct Chunk {
    const Rtti* rtti = nullptr;
    Layout layout;
    Trust trust = Trust::kCertain;
    bool is_from_pointer = false;
    uint32_t container = 0;  // For storage, the node that has the container.
    uint64_t start = 0;      // Where the layout begins.
    uint64_t live_begin = 0;
    uint64_t live_end = std::numeric_limits<uint64_t>::max();
  };

  const Rtti& ReadRtti(const std::string& mangled);
  void TypeFromRtti(uint32_t node, const Type& type);
  std::optional<Word> ControlBlockWordAt(const format::Edge& edge) const;

  const std::vector<format::Node>& nodes_;
  Types& types_;
  std::vector<Chunk> chunks_;
  absl::node_hash_map<std::string, Rtti> rtti_;
  mutable absl::flat_hash_map<const Type*, std::string> files_;
};

}  // namespace vramtrace::symbols
