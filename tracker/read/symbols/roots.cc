#include "tracker/read/symbols/roots.h"

#include <string_view>

#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

using format::NodeKind;

// The loader fills these with addresses, which hold nothing.
bool IsLoaderSection(std::string_view name) {
  return name.starts_with(".got") || name == ".dynamic" || name == ".init_array" ||
         name == ".fini_array";
}

}  // namespace

Roots::Roots(const format::Snapshot& snapshot, const Modules& modules, Types& types)
    : snapshot_(snapshot), modules_(modules), types_(types) {
  absl::flat_hash_map<uint64_t, Call> last_of_thread;
  for (uint32_t i = 0; i < snapshot.nodes.size(); ++i) {
    const format::Node& node = snapshot.nodes[i];
    if (node.kind != NodeKind::kNativeFrame) continue;
    Call& last = last_of_thread[node.id];
    callees_[i] = last;
    last = {modules.Find(node.module), node.position};
  }
}

std::optional<Word> Roots::WordAt(const format::Edge& edge) {
  const format::Node& node = snapshot_.nodes[edge.from];
  Binary* binary = modules_.Find(node.module);
  if (binary == nullptr) return {};
  if (node.kind == NodeKind::kGlobals || node.kind == NodeKind::kThreadLocals) {
    return StaticWordAt(*binary, edge.offset, node.kind == NodeKind::kThreadLocals);
  }
  if (node.kind != NodeKind::kNativeFrame) return {};
  const Call callee = callees_[edge.from];
  return frames_
      .try_emplace({binary, node.position, callee.binary, callee.pc}, types_,
                   Call{binary, node.position}, callee)
      .first->second.WordAt(edge);
}

std::optional<Word> Roots::StaticWordAt(Binary& binary, uint64_t offset, bool is_thread_local) {
  const SymbolTable& table = binary.symbols();
  const auto* symbol = (is_thread_local ? table.thread_locals() : table.globals()).Find(offset);
  if (symbol == nullptr) {
    if (is_thread_local || !IsLoaderSection(binary.file().SectionAt(offset))) return {};
    return Word{.ownership = format::Ownership::kNone};
  }
  std::string& name = variable_names_[symbol->value];
  if (name.empty()) name = VariableName(symbol->value);
  DebugInfo* info = binary.debug_info();
  if (info == nullptr) return Word{.name = name};
  const Die variable =
      is_thread_local ? info->ThreadLocalAt(symbol->begin) : info->GlobalAt(symbol->begin);
  return WordOfVariable(types_, name, types_.Get({info, variable.type()}), offset - symbol->begin);
}

std::optional<format::NodeName> Roots::NameOf(uint32_t node) const {
  const format::Node& frame = snapshot_.nodes[node];
  Binary* binary = frame.kind == NodeKind::kNativeFrame ? modules_.Find(frame.module) : nullptr;
  if (binary == nullptr) return {};
  const format::SourceLine& line = binary->LinesAt(frame.position).back();
  if (line.function.empty()) return {};
  return format::NodeName{.node = node, .type = line.function, .file = line.file};
}

}  // namespace vramtrace::symbols
