#include "tracker/search/loop_variables.h"

#include <algorithm>
#include <unordered_set>

namespace vramtrace::search {
namespace {

using format::Edge;
using format::Evidence;
using format::NodeKind;

// The edge is named "x" from a frame, ".x" from a module, and "['x']" from a plain dict.
bool Names(const Edge& edge, const std::vector<Variable>& variables, bool is_global) {
  const size_t begin = edge.name.find_first_not_of(".['\"");
  if (begin == std::string::npos) return false;
  const std::string name = edge.name.substr(begin, edge.name.find_first_of("'\"", begin) - begin);
  return std::find(variables.begin(), variables.end(), Variable{name, is_global}) !=
         variables.end();
}

// What the chosen edges of Python's roots lead to.
std::vector<bool> Reach(const format::Snapshot& snapshot, bool through_loop_variables) {
  std::vector<std::vector<uint32_t>> targets(snapshot.nodes.size());
  std::vector<uint32_t> work;
  for (const Edge& edge : snapshot.edges) {
    const bool is_exact =
        edge.evidence == Evidence::kExact || edge.evidence == Evidence::kTraversed;
    if (edge.is_loop_variable) {
      if (through_loop_variables && is_exact) work.push_back(edge.to);
    } else if (!format::IsRoot(snapshot.nodes[edge.from].kind)) {
      if (edge.evidence != Evidence::kLeftover) targets[edge.from].push_back(edge.to);
    } else if (is_exact && !through_loop_variables) {
      work.push_back(edge.to);
    }
  }
  std::vector<bool> reached(snapshot.nodes.size());
  while (!work.empty()) {
    const uint32_t node = work.back();
    work.pop_back();
    if (!reached[node]) work.insert(work.end(), targets[node].begin(), targets[node].end());
    reached[node] = true;
  }
  return reached;
}

}  // namespace

LoopVariables::LoopVariables(const Place& place, const Loop& loop) {
  for (size_t i = 0; i < place.calls.size(); ++i) {
    const Call& call = place.calls[i];
    is_native_ = call.flow == nullptr;
    if (is_native_) return;
    Scope scope{call.flow, call.globals, !loop.call || i > *loop.call};
    if (!scope.is_whole) scope.variables = call.flow->VariablesOfLoop(call.position);
    if (scope.is_whole || !scope.variables.empty()) scopes_.push_back(std::move(scope));
  }
}

void LoopVariables::Mark(format::Snapshot& snapshot) const {
  // Nothing tells where a native loop is, so any variable of its thread may be its own.
  for (Edge& edge : snapshot.edges) {
    const format::Node& from = snapshot.nodes[edge.from];
    edge.is_loop_variable =
        is_native_ && from.kind == NodeKind::kNativeFrame && from.id == snapshot.info.thread;
  }
  for (const Scope& scope : scopes_) {
    std::unordered_set<uint32_t> namespaces;  // For code that exec() runs in a dict of its own.
    std::unordered_set<uint32_t> frames;      // In 3.10 a frame's object has its variables too.
    for (Edge& edge : snapshot.edges) {
      const format::Node& from = snapshot.nodes[edge.from];
      if (from.kind != NodeKind::kPythonFrame || from.id != 0 ||
          from.name != scope.flow->function || from.file != scope.flow->file)
        continue;
      if (edge.name == "globals()" || edge.name == "locals()") {
        namespaces.insert(edge.to);
      } else if (edge.name == "(its frame)" && !scope.is_whole) {
        frames.insert(edge.to);
      } else {
        edge.is_loop_variable |= scope.is_whole || Names(edge, scope.variables, false);
      }
    }
    for (Edge& edge : snapshot.edges) {
      const format::Node& from = snapshot.nodes[edge.from];
      if (namespaces.contains(edge.from) ||
          (from.kind == NodeKind::kPythonRoot && from.name == scope.globals))
        edge.is_loop_variable |= Names(edge, scope.variables, true);
      if (frames.contains(edge.from)) edge.is_loop_variable |= Names(edge, scope.variables, false);
    }
  }
}

std::map<format::Device, uint64_t> BytesInLoopVariables(const format::Snapshot& snapshot,
                                                        uint64_t first_block, uint64_t end_block) {
  const std::vector<bool> in_loop = Reach(snapshot, true);
  const std::vector<bool> elsewhere = Reach(snapshot, false);
  std::unordered_set<uint64_t> ids;
  for (size_t i = 0; i < snapshot.nodes.size(); ++i) {
    if (snapshot.nodes[i].kind == NodeKind::kBlock && in_loop[i] && !elsewhere[i])
      ids.insert(snapshot.nodes[i].id);
  }
  std::map<format::Device, uint64_t> bytes;
  for (const format::Block& block : snapshot.blocks) {
    if (block.id >= first_block && block.id < end_block && ids.contains(block.id))
      bytes[block.device] += block.size;
  }
  return bytes;
}

}  // namespace vramtrace::search
