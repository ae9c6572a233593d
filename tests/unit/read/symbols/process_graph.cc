#include "tests/unit/read/symbols/process_graph.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unwind.h>

#include <array>
#include <deque>
#include <filesystem>
#include <limits>
#include <typeinfo>

#include "tests/unit/read/symbols/live_chunks.h"
#include "tracker/read/symbols/elf_file.h"
#include "tracker/read/symbols/resolver.h"

namespace vramtrace::symbols {
namespace {

using format::NodeKind;
using format::Ownership;

constexpr uint32_t kNoRecord = std::numeric_limits<uint32_t>::max();
constexpr std::array<uint8_t, 6> kSavedRegisters = {3, 6, 12, 13, 14, 15};

uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
uintptr_t Load(uintptr_t address) { return *reinterpret_cast<const uintptr_t*>(address); }

bool IsInModule(uintptr_t address) {
  Dl_info info;
  return address % 8 == 0 && dladdr(reinterpret_cast<void*>(address), &info) != 0;
}

std::string RttiOf(uintptr_t chunk) {
  if (!IsInModule(Load(chunk) - 8)) return "";
  const uintptr_t info = Load(Load(chunk) - 8);
  if (!IsInModule(info) || !IsInModule(Load(info) - 8)) return "";
  for (const std::type_info* kind :
       {&typeid(abi::__class_type_info), &typeid(abi::__si_class_type_info),
        &typeid(abi::__vmi_class_type_info)}) {
    if (Load(Load(info) - 8) == Address(kind))
      return reinterpret_cast<std::type_info*>(info)->name();
  }
  return "";
}

dl_phdr_info MainProgram() {
  dl_phdr_info program = {};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        *static_cast<dl_phdr_info*>(result) = *info;
        return 1;
      },
      &program);
  return program;
}

struct Call {
  uintptr_t pc;
  uintptr_t stack_pointer;
  std::array<uintptr_t, kSavedRegisters.size()> registers;
};

_Unwind_Reason_Code CollectCall(_Unwind_Context* context, void* calls) {
  Call call = {_Unwind_GetIP(context) - 1, _Unwind_GetCFA(context)};
  for (size_t i = 0; i < kSavedRegisters.size(); ++i) {
    call.registers[i] = _Unwind_GetGR(context, kSavedRegisters[i]);
  }
  static_cast<std::vector<Call>*>(calls)->push_back(call);
  return _URC_NO_REASON;
}

}  // namespace

format::Module ModuleOf(const std::string& path, uint32_t id) {
  struct stat status = {};
  stat(path.c_str(), &status);
  const auto file = ElfFile::Open(path);
  return {id, path, std::string(file != nullptr ? file->BuildId() : ""),
          static_cast<uint64_t>(status.st_size), static_cast<uint64_t>(status.st_mtime)};
}

uint64_t PositionOf(const void* address) { return Address(address) - MainProgram().dlpi_addr; }

ProcessGraph::ProcessGraph() {
  snapshot_.modules = {ModuleOf(std::filesystem::read_symlink("/proc/self/exe"))};
}

void ProcessGraph::AddRoot(NodeKind kind, const void* memory, size_t size) {
  const dl_phdr_info program = MainProgram();
  snapshot_.nodes.push_back({.kind = kind, .module = 1});
  Scan(snapshot_.nodes.size() - 1, Address(memory), Address(memory) + size,
       kind == NodeKind::kGlobals ? program.dlpi_addr : Address(program.dlpi_tls_data));
}

void ProcessGraph::AddChunk(const void* chunk) {
  const LiveChunk live = ChunkAt(Address(chunk));
  ChunkNode(live.start, live.size);
}

[[gnu::noinline]] void ProcessGraph::AddCallers() {
  std::vector<Call> calls;
  _Unwind_Backtrace(CollectCall, &calls);
  // The first is this function, and the outermost ones are the test framework's.
  for (size_t i = 1; i + 1 < calls.size() && i <= 5; ++i) {
    const uint32_t node = snapshot_.nodes.size();
    snapshot_.nodes.push_back({.kind = NodeKind::kNativeFrame,
                               .id = 1,
                               .module = 1,
                               .position = calls[i].pc - MainProgram().dlpi_addr});
    const uintptr_t cfa = calls[i + 1].stack_pointer;
    Scan(node, calls[i].stack_pointer, cfa, cfa);
    for (size_t r = 0; r < kSavedRegisters.size(); ++r) {
      AddEdge({.from = node, .in_register = kSavedRegisters[r]}, calls[i].registers[r]);
    }
  }
}

void ProcessGraph::Scan(uint32_t node, uintptr_t begin, uintptr_t end, uintptr_t origin) {
  for (uintptr_t word = begin; word + 8 <= end; word += 8) {
    if (AddEdge({.from = node, .offset = static_cast<int64_t>(word - origin)}, Load(word))) {
      edges_[word] = snapshot_.edges.size() - 1;
    }
  }
}

bool ProcessGraph::AddEdge(format::Edge edge, uintptr_t value) {
  if (value - kFirstBlock < (1 << 20)) {
    const auto [entry, is_new] = nodes_.try_emplace(value, snapshot_.nodes.size());
    if (is_new) snapshot_.nodes.push_back({.kind = NodeKind::kBlock});
    edge.to = entry->second;
  } else {
    // A frame has pointers to this graph's own memory, which grows as it is scanned.
    const LiveChunk chunk = ChunkAt(value);
    const bool is_from_frame = snapshot_.nodes[edge.from].kind == NodeKind::kNativeFrame;
    if (chunk.start == 0 || (is_from_frame && Load(chunk.start) - kFirstBlock >= (1 << 20))) {
      return false;
    }
    edge.to = ChunkNode(chunk.start, chunk.size);
    edge.target_offset = value - chunk.start;
  }
  snapshot_.edges.push_back(edge);
  return true;
}

uint32_t ProcessGraph::ChunkNode(uintptr_t start, size_t size) {
  const auto [entry, is_new] = nodes_.try_emplace(start, snapshot_.nodes.size());
  if (!is_new) return entry->second;
  format::Node node = {.type = RttiOf(start), .size = size};
  if (node.type.find("_Sp_counted_") != std::string::npos) {
    node.node_class = format::NodeClass::kControlBlock;
    node.strong = static_cast<int32_t>(Load(start + 8));
  }
  snapshot_.nodes.push_back(node);
  Scan(entry->second, start, start + size, start);
  return entry->second;
}

void ProcessGraph::Resolve() {
  static Resolver resolver;
  resolver.Resolve(snapshot_);
}

format::EdgeName ProcessGraph::EdgeNameOf(uint32_t edge) const {
  for (const format::EdgeName& name : snapshot_.edge_names) {
    if (name.edge == edge) return name;
  }
  return {.edge = kNoRecord};
}

format::NodeName ProcessGraph::NodeNameOf(uint32_t node) const {
  for (const format::NodeName& name : snapshot_.node_names) {
    if (name.node == node) return name;
  }
  return {.node = kNoRecord, .type = "?"};
}

format::NodeName ProcessGraph::NameOf(const void* chunk) const {
  return NodeNameOf(nodes_.at(ChunkAt(Address(chunk)).start));
}

std::string ProcessGraph::PathTo(int block, const void* from) const {
  std::map<uint32_t, std::string> paths;
  std::deque<uint32_t> pending;
  for (uint32_t node = 0; node < snapshot_.nodes.size(); ++node) {
    if (from != nullptr ? node == nodes_.at(ChunkAt(Address(from)).start)
                        : IsRoot(snapshot_.nodes[node].kind)) {
      paths[node] = "";
      pending.push_back(node);
    }
  }
  for (; !pending.empty(); pending.pop_front()) {
    for (uint32_t i = 0; i < snapshot_.edges.size(); ++i) {
      const format::Edge& edge = snapshot_.edges[i];
      if (edge.from != pending.front() || paths.contains(edge.to)) continue;
      const format::EdgeName name = EdgeNameOf(i);
      if (name.ownership == Ownership::kNone || name.ownership == Ownership::kWeak) continue;
      std::string path = paths[edge.from];
      if (name.edge == kNoRecord) path += " ?";
      if (!name.name.empty()) path += " " + name.name;
      const format::NodeName target = NodeNameOf(edge.to);
      if (snapshot_.nodes[edge.to].kind == NodeKind::kNative && !target.is_internal) {
        path += " <" + target.type + ">";
      }
      paths[edge.to] = path;
      pending.push_back(edge.to);
    }
  }
  const std::string& path = paths[nodes_.at(Address(Block(block)))];
  return path.empty() ? "" : path.substr(1);
}

std::string ProcessGraph::DescribeEdge(uint32_t edge) const {
  constexpr std::array kOwnerships = {"unknown", "owning", "raw", "weak", "none"};
  const format::EdgeName name = EdgeNameOf(edge);
  if (name.edge == kNoRecord) return "unnamed";
  return name.name + ": " + kOwnerships.at(static_cast<size_t>(name.ownership));
}

std::string ProcessGraph::Describe(const void* word) const {
  return DescribeEdge(edges_.at(Address(word)));
}

std::string ProcessGraph::FieldType(const void* word) const {
  return EdgeNameOf(edges_.at(Address(word))).field_type;
}

std::vector<std::string> ProcessGraph::EdgesTo(int block) const {
  std::vector<std::string> edges;
  for (uint32_t i = 0; i < snapshot_.edges.size(); ++i) {
    if (snapshot_.edges[i].to == nodes_.at(Address(Block(block)))) edges.push_back(DescribeEdge(i));
  }
  return edges;
}

}  // namespace vramtrace::symbols
