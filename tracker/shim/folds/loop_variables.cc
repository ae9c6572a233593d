#include "tracker/shim/folds/loop_variables.h"

#include <algorithm>
#include <unordered_set>

namespace vramtrace::folds {
namespace {

using format::Edge;
using format::NodeKind;

// The edge is named "x" from a frame, ".x" from a module, and "['x']" from a plain dict.
std::string VariableNameOf(const Edge& edge) {
  const size_t begin = edge.name.find_first_not_of(".['\"");
  if (begin == std::string::npos) return "";
  return edge.name.substr(begin, edge.name.find_first_of("'\"", begin) - begin);
}

void MarkVariablesOfCall(const Call& call, bool is_inside_pass, format::Snapshot& snapshot) {
  const std::vector<Variable> variables =
      is_inside_pass ? std::vector<Variable>() : call.flow->VariablesOfLoop(call.position);
  if (!is_inside_pass && variables.empty()) return;
  const auto mark_if_assigned = [&](Edge& edge, bool is_global) {
    const Variable variable{VariableNameOf(edge), is_global};
    if (std::ranges::find(variables, variable) == variables.end()) return;
    edge.is_loop_variable = true;
    edge.is_conditional = !call.flow->AssignsBefore(call.position, variable);
  };

  std::unordered_set<uint32_t> namespaces;  // For code that exec() runs in a dict of its own.
  std::unordered_set<uint32_t> frames;      // In 3.10 a frame's object has its variables too.
  for (Edge& edge : snapshot.edges) {
    const format::Node& from = snapshot.nodes[edge.from];
    if (from.kind != NodeKind::kPythonFrame || from.id != 0 || from.name != call.flow->function ||
        from.file != call.flow->file)
      continue;
    if (edge.name == "globals()" || edge.name == "locals()") {
      namespaces.insert(edge.to);
    } else if (is_inside_pass) {
      edge.is_loop_variable = true;
    } else if (edge.name == "(its frame)") {
      frames.insert(edge.to);
    } else {
      mark_if_assigned(edge, /*is_global=*/false);
    }
  }
  for (Edge& edge : snapshot.edges) {
    const format::Node& from = snapshot.nodes[edge.from];
    if (namespaces.contains(edge.from) ||
        (from.kind == NodeKind::kPythonRoot && from.name == call.globals))
      mark_if_assigned(edge, /*is_global=*/true);
    if (frames.contains(edge.from)) mark_if_assigned(edge, /*is_global=*/false);
  }
}

}  // namespace

void MarkLoopVariables(const CallPath& path, const Loop& loop, format::Snapshot& snapshot) {
  if (path.is_native()) {
    // Nothing tells where a native loop is, so any variable of its thread may be its own.
    for (Edge& edge : snapshot.edges) {
      const format::Node& from = snapshot.nodes[edge.from];
      edge.is_loop_variable =
          from.kind == NodeKind::kNativeFrame && from.id == snapshot.info.thread;
    }
    return;
  }
  for (size_t i = 0; i < path.calls.size(); ++i)
    MarkVariablesOfCall(path.calls[i], /*is_inside_pass=*/!loop.call || i > *loop.call, snapshot);
}

}  // namespace vramtrace::folds
