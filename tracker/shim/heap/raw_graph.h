// The objects that may lead to a block and the pointers between them, before those are judged.
#pragma once

#include <bit>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tracker/common/format/graph.h"
#include "tracker/shim/heap/pile.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::heap {

using NodeId = uint32_t;
inline constexpr NodeId kNoNode = UINT32_MAX;
using stack::Range;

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

// A hash table from addresses to nodes, without a separate allocation for each.
class AddressMap {
 public:
  explicit AddressMap(size_t expected = 0) : slots_(std::bit_ceil(expected * 2 + 256)) {}

  NodeId Find(uintptr_t address) const { return slots_[SlotOf(address)].node; }

  void Add(uintptr_t address, NodeId node) {
    if (++size_ * 2 > slots_.size()) {
      std::vector<Slot> old(slots_.size() * 2);
      old.swap(slots_);
      for (const Slot& slot : old) {
        if (slot.node != kNoNode) slots_[SlotOf(slot.address)] = slot;
      }
    }
    slots_[SlotOf(address)] = {address, node};
  }

 private:
  struct Slot {
    uintptr_t address = 0;
    NodeId node = kNoNode;
  };

  // Neighbours in memory stay neighbours here, which spares the cache as a heap is walked.
  size_t HomeOf(uintptr_t address) const {
    return (((address >> 10) * 0x9e3779b97f4a7c15 >> 28) + (address >> 5 & 31)) &
           (slots_.size() - 1);
  }

  size_t SlotOf(uintptr_t address) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = HomeOf(address);
    while (slots_[slot].node != kNoNode && slots_[slot].address != address) {
      slot = (slot + 37) & mask;
    }
    return slot;
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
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

  Pile<RawNode> nodes;
  Pile<RawEdge> edges;
  std::unordered_map<NodeId, format::Node> records;

  // The blocks are the first nodes, in order of address. The pools' handles follow them.
  NodeId block_count = 0;
  NodeId target_count = 0;
  AddressMap targets;  // By their first byte.

  uintptr_t subject = 0;    // A Python object whose holders are wanted too.
  bool is_partial = false;  // Some memory that may hold a block could not be searched.

  // The pointers of other threads whose calls are not all known, as when they were running.
  std::vector<uintptr_t> unwalked_threads;

  // What the Python side asks of the native one.
  std::vector<Region> regions;
  AddressMap held_unseen;  // Objects with references that no known edge explains.
  Range interpreter;       // Its own data and frames hold Python objects, and nothing native.
};

}  // namespace vramtrace::heap
