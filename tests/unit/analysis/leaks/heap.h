// Builds a snapshot by hand, in a few lines.
#pragma once

#include <string>

#include "tracker/analysis/pipeline/conclude.h"

namespace vramtrace::analysis {

inline constexpr uint64_t kMiB = 1 << 20;

// Counts are taken to be the edges that were added, unless a test says otherwise.
class Heap {
 public:
  using Id = uint32_t;

  Heap() {
    snapshot.modules = {{.id = 1, .path = "/home/me/train"},
                        {.id = 2, .path = "/usr/lib/libtorch_cpu.so"}};
    snapshot.frames = {{.id = 1, .module = 1, .position = 16}};
    snapshot.locations = {{1, 16, {{"Train", "/home/me/train.cc", 12}}}};
    snapshot.stacks = {{.id = 1, .native = 1}};
    BeginFold();
  }

  void BeginFold() {
    const auto id = static_cast<uint32_t>(snapshot.folds.size() + 1);
    snapshot.folds.push_back({.id = id, .first_block = next_block_});
  }

  const format::Snapshot& EndFold() {
    format::Fold& fold = snapshot.folds.back();
    fold.end_block = fold.end_time = snapshot.info.end_block = next_block_;
    fold.usage = {{0, 0, 0}};
    for (const format::Block& block : snapshot.blocks)
      fold.usage[0].live += block.is_segment ? 0 : block.size;
    snapshot.info.fold = fold.id;
    return snapshot;
  }

  void Segment(uint64_t address, uint64_t size, uint32_t pool = 0) {
    snapshot.blocks.push_back({.id = next_block_++,
                               .address = address,
                               .size = size,
                               .pool = pool,
                               .kind = format::BlockKind::kPlain,
                               .is_segment = true});
  }

  Id Block(uint64_t size, uint64_t address = 0) {
    snapshot.blocks.push_back({.id = next_block_, .address = address, .size = size, .stack = 1});
    return Add({.kind = format::NodeKind::kBlock, .id = next_block_++});
  }

  Id Add(const format::Node& node) {
    snapshot.nodes.push_back(node);
    return snapshot.nodes.size() - 1;
  }

  Id Main() { return Add({.kind = format::NodeKind::kPythonRoot, .name = "__main__"}); }
  Id Globals(uint32_t module = 1) {
    return Add({.kind = format::NodeKind::kGlobals, .module = module});
  }
  Id Frame() { return Add({.kind = format::NodeKind::kNativeFrame, .module = 1}); }

  Id Object(const std::string& type) {
    const auto node_class =
        type == "list" ? format::NodeClass::kContainer : format::NodeClass::kInstance;
    return Add({.kind = format::NodeKind::kPython,
                .node_class = node_class,
                .type = type,
                .file = type == "list" ? "" : "train.py",
                .strong = 0,
                .is_tracked = true});
  }

  Id Native(const std::string& type, int64_t strong = -1, uint32_t weak = 0) {
    const Id id = Add({.strong = strong, .weak = weak});
    snapshot.node_names.push_back({id, type});
    return id;
  }

  // A reference between Python objects, or from one to a block.
  void Refer(Id from, const std::string& name, Id to,
             format::Evidence evidence = format::Evidence::kTraversed) {
    const bool is_object = snapshot.nodes[to].kind == format::NodeKind::kPython;
    snapshot.edges.push_back({.from = from,
                              .to = to,
                              .evidence = is_object ? evidence : format::Evidence::kExact,
                              .name = name});
    if (is_object) ++snapshot.nodes[to].strong;
  }

  // A pointer that a scan found, with what DWARF says of it.
  void Point(Id from, Id to, const std::string& name = "",
             format::Ownership ownership = format::Ownership::kUnknown) {
    snapshot.edge_names.push_back({static_cast<uint32_t>(snapshot.edges.size()), name, ownership});
    snapshot.edges.push_back({.from = from, .to = to});
  }

  // Keeps the snapshot of the fold that ends, as a run does.
  void NextFold() {
    earlier_.push_back(EndFold());
    BeginFold();
  }

  // The block is no longer allocated. Its edges stay, and lead to nothing that counts.
  void Free(Id block) {
    std::erase_if(snapshot.blocks, [&](auto& one) { return one.id == snapshot.nodes[block].id; });
  }

  ProcessResult Analyze() { return AnalyzeFolds(EndFold(), earlier_); }

  format::Snapshot snapshot;

 private:
  std::vector<format::Snapshot> earlier_;
  uint64_t next_block_ = 1;
};

}  // namespace vramtrace::analysis
