// Builds a holder graph of the test's own objects, and resolves it against the test binary.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::symbols {

// The address of a made-up block. Nothing is mapped there.
inline constexpr uintptr_t kFirstBlock = 0x3a5a'0000'0000;
inline float* Block(int id) { return reinterpret_cast<float*>(kFirstBlock + id * 4096UL); }

// A file as the recorder would describe it.
format::Module ModuleOf(const std::string& path, uint32_t id = 1);

// An address in the test binary as its ELF virtual address.
uint64_t PositionOf(const void* address);

class ProcessGraph {
 public:
  ProcessGraph();

  // Each adds the pointers in some memory, and all the chunks and blocks that they lead to.
  template <class T>
  void AddGlobal(const T& global) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the global may itself be a pointer.
    AddRoot(format::NodeKind::kGlobals, &global, sizeof(T));
  }
  template <class T>
  void AddThreadLocal(const T& variable) {
    AddRoot(format::NodeKind::kThreadLocals, &variable, sizeof(T));
  }
  void AddChunk(const void* chunk);
  void AddCallers();

  void Resolve();
  format::Snapshot& snapshot() { return snapshot_; }

  // The shortest path that holds the block, as "variable.field <Type> .field [*]", or "" if there
  // is none. It starts at a root, or at the chunk `from`.
  std::string PathTo(int block, const void* from = nullptr) const;

  // The edge of the word at this address, as "name: ownership", or "unnamed".
  std::string Describe(const void* word) const;
  std::string FieldType(const void* word) const;

  // The same for each edge that leads straight to the block.
  std::vector<std::string> EdgesTo(int block) const;

  format::NodeName NameOf(const void* chunk) const;

 private:
  void AddRoot(format::NodeKind kind, const void* memory, size_t size);
  void Scan(uint32_t node, uintptr_t begin, uintptr_t end, uintptr_t origin);
  bool AddEdge(format::Edge edge, uintptr_t value);
  uint32_t ChunkNode(uintptr_t start, size_t size);
  format::EdgeName EdgeNameOf(uint32_t edge) const;
  format::NodeName NodeNameOf(uint32_t node) const;
  std::string DescribeEdge(uint32_t edge) const;

  format::Snapshot snapshot_;
  std::map<uintptr_t, uint32_t> nodes_;  // By the address of the chunk or block.
  std::map<uintptr_t, uint32_t> edges_;  // By the address of the word.
};

}  // namespace vramtrace::symbols
