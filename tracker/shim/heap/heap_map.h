// What starts at each address of both heaps, and whether it leads to a block. At four bits for 16
// bytes, it stands in for a graph of everything.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/shim/heap/shadow_memory.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::heap {

class HeapMap {
 public:
  enum class Kind : uint8_t {
    kNone,
    kOpaque,  // A chunk that is no node: free, the driver's, plain data, or Python's own memory.
    kChunk,
    kObject,  // Of Python's.
  };
  enum class State : uint8_t {
    kUnvisited,
    kOpen,      // On the stack of the depth-first search.
    kDeadEnd,   // It leads to no block, or only through a root.
    kAncestor,  // It may lead to one.
  };
  enum class Source : uint8_t {
    kArena,
    kMapped,     // By malloc, for this chunk alone.
    kUnclaimed,  // Anonymous memory that is not malloc's, such as a pool of the program's own.
  };
  struct Cell {
    Kind kind = Kind::kNone;
    State state = State::kUnvisited;
  };

  HeapMap() = default;
  HeapMap(const HeapMap&) = delete;
  HeapMap& operator=(const HeapMap&) = delete;
  ~HeapMap() { cells_.Clear(); }

  Cell At(uintptr_t address) const {
    const Cells::Word* word = cells_.Find(address);
    return Decode(word != nullptr ? *word >> Cells::ShiftOf(address) : 0);
  }
  void Set(uintptr_t address, Cell cell);
  void SetState(uintptr_t address, State state) { Set(address, {At(address).kind, state}); }

  // Add free chunks too: a small chunk ends where the next begins. Each
  // has a word of header before it.
  void AddChunk(Range range, Kind kind, Source source = Source::kArena);
  void ForgetChunks(Range range);

  // The start of the kChunk that contains `address`, or 0.
  uintptr_t ChunkAround(uintptr_t address) const;
  void MakeOpaque(uintptr_t address_in_chunk);
  Range RangeOf(uintptr_t chunk) const;
  Source SourceOf(uintptr_t chunk) const;

  // Calls visit(address) for each cell of that kind that is in that state when its turn comes.
  template <class Visit>
  void ForEach(Kind kind, State state, const Visit& visit) const {
    cells_.ForEachWord([&](uintptr_t address, uint64_t word) {
      for (; word != 0; word >>= kCellBits, address += Cells::kGranule) {
        if (Decode(word).kind == kind && At(address).state == state) visit(address);
      }
    });
  }

 private:
  static constexpr int kCellBits = 4;
  using Cells = ShadowMemory<kCellBits>;

  // Chunks from this size on are also listed, which bounds the scan for a chunk's start or end.
  static constexpr size_t kLargeBytes = 2048;
  struct Large {
    Range range;
    Source source;
  };

  static Cell Decode(uint64_t bits) {
    return {static_cast<Kind>(bits & 3), static_cast<State>(bits >> 2 & 3)};
  }
  uint64_t WordAt(uintptr_t address) const;
  const Large* LargeAround(uintptr_t address) const;

  Cells cells_;
  std::vector<Large> large_;  // In order of address.
};

}  // namespace vramtrace::heap
