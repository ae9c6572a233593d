// The objects that may lead to a block and the pointers between them, before those are judged.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tracker/common/format/graph.h"
#include "tracker/shim/heap/paged_vector.h"
#include "tracker/shim/runtime/word_map.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::heap {

using NodeId = uint32_t;
inline constexpr NodeId kNoNode = UINT32_MAX;

struct RawNode {
  uintptr_t address = 0;
  uint64_t size = 0;
  // A chunk's first words: perhaps a vtable pointer, and then reference counts.
  // A Python object's reference count, and how much of it no known edge explains.
  // A block's id.
  uint64_t first = 0;
  uint64_t second = 0;
  uint32_t used = UINT32_MAX;  // The bytes in use, where a vector says so.
  format::NodeKind kind = format::NodeKind::kNative;
  bool is_unclaimed = false;  // See HeapMap::Source.

  bool IsVectorStorage() const { return used != UINT32_MAX; }
};

struct RawEdge {
  NodeId from = 0;
  NodeId to = 0;
  uint32_t offset = 0;  // As format::Edge's, in two's complement from a frame.
  uint32_t target_offset = 0;
  format::Evidence evidence = format::Evidence::kScanned;
  uint8_t in_register = format::kNoRegister;
};

// Memory outside malloc's chunks to scan for pointers on behalf of a node.
struct Region {
  NodeId node = 0;
  Range range;
  uintptr_t base = 0;  // Offsets count from here.
  format::Evidence evidence = format::Evidence::kScanned;
  bool to_python_only = false;
  bool is_object = false;  // Inside a live Python object, so it can be read in place.
};

class NodesByAddress {
 public:
  NodeId Find(uintptr_t address) const { return nodes_.Get(KeyOf(address), kNoNode); }
  void Add(uintptr_t address, NodeId node) { nodes_.Set(KeyOf(address), node); }

 private:
  // One-to-one. Millions of evenly spaced objects would otherwise cluster in the table, which made
  // it six times slower for a spacing of 64 bytes.
  static uint64_t KeyOf(uintptr_t address) {
    const uint64_t product = address * kHashMultiplier;
    return product ^ product >> 32;
  }

  WordMap<NodeId> nodes_;
};

struct RawGraph {
  NodeId Add(const RawNode& node) {
    nodes.push_back(node);
    return nodes.size() - 1;
  }

  // Adds a node whose record is already known: a root or a pool.
  NodeId Add(const format::Node& record, uintptr_t address = 0) {
    const NodeId id = Add({.address = address, .size = record.size, .kind = record.kind});
    records[id] = record;
    return id;
  }

  PagedVector<RawNode> nodes;
  PagedVector<RawEdge> edges;
  std::unordered_map<NodeId, format::Node> records;

  // The blocks are the first nodes, in order of address. The pools' handles follow them.
  NodeId block_count = 0;
  NodeId target_count = 0;
  NodesByAddress targets;  // By their first byte.

  uintptr_t subject = 0;    // A Python object whose holders are wanted too.
  bool is_partial = false;  // Some memory that may hold a block could not be searched.

  // The thread pointers of other threads whose stacks could not be fully unwound, as when running.
  std::vector<uintptr_t> unwalked_threads;

  // What the Python side asks of the native one.
  std::vector<Region> regions;
  NodesByAddress
      with_unexplained_references;  // Objects with references that no known edge explains.
  Range interpreter;  // Its own data and frames hold Python objects, and nothing native.
};

}  // namespace vramtrace::heap
