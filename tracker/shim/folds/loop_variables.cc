#include "tracker/shim/folds/loop_variables.h"

#include <algorithm>
#include <unordered_set>

namespace vramtrace::folds {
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

// The graph, cut at the marked edges.
struct Paths {
  explicit Paths(const format::Snapshot& snapshot) : targets(snapshot.nodes.size()) {
    for (const Edge& edge : snapshot.edges) {
      const bool is_exact =
          edge.evidence == Evidence::kExact || edge.evidence == Evidence::kTraversed;
      if (edge.is_loop_variable) {
        if (is_exact) from_variables.push_back(edge.to);
      } else if (!format::IsRoot(snapshot.nodes[edge.from].kind)) {
        if (edge.evidence != Evidence::kLeftover) targets[edge.from].push_back(edge.to);
      } else if (is_exact) {
        from_roots.push_back(edge.to);
      }
    }
  }

  // Adds what `work` leads to, and returns the nodes that are new to `reached`.
  std::vector<uint32_t> Spread(std::vector<uint32_t> work, std::vector<bool>& reached) const {
    std::vector<uint32_t> added;
    while (!work.empty()) {
      const uint32_t node = work.back();
      work.pop_back();
      if (reached[node]) continue;
      reached[node] = true;
      added.push_back(node);
      work.insert(work.end(), targets[node].begin(), targets[node].end());
    }
    return added;
  }

  std::vector<bool> Reach(const std::vector<uint32_t>& starts) const {
    std::vector<bool> reached(targets.size());
    Spread(starts, reached);
    return reached;
  }

  std::vector<std::vector<uint32_t>> targets;
  std::vector<uint32_t> from_variables;
  std::vector<uint32_t> from_roots;  // Python's.
};

}  // namespace

LoopVariables::LoopVariables(const Place& place, const Loop& loop) {
  for (size_t i = 0; i < place.calls.size(); ++i) {
    const Call& call = place.calls[i];
    is_native_ = call.flow == nullptr;
    if (is_native_) return;
    Scope scope{call.flow, call.globals, !loop.call || i > *loop.call};
    scope.position = call.position;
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

void LoopVariables::UnmarkKeepers(format::Snapshot& snapshot, uint64_t first_block,
                                  const format::Fold& fold) const {
  const auto is_block_in = [&](uint32_t index, uint64_t begin, uint64_t end) {
    const format::Node& node = snapshot.nodes[index];
    return node.kind == NodeKind::kBlock && node.id >= begin && node.id < end;
  };
  // What is assigned on the way to every model is in use however old, as an outer loop's data is.
  const auto may_keep = [&](const Edge& edge) {
    for (const Scope& scope : scopes_) {
      for (const Variable& variable : scope.variables) {
        if (Names(edge, {variable}, variable.is_global))
          return !scope.flow->AssignsBefore(scope.position, variable);
      }
    }
    return false;
  };
  if (is_native_ || fold.first_block <= first_block) return;
  const Paths paths(snapshot);
  std::vector<bool> held = paths.Reach(paths.from_roots);
  std::vector<Edge*> keepers;
  std::vector<uint32_t> working;
  for (Edge& edge : snapshot.edges) {
    if (!edge.is_loop_variable) continue;
    bool has_old = false;
    bool has_new = false;
    for (const uint32_t node : paths.Spread({edge.to}, held)) {
      held[node] = false;
      has_old |= is_block_in(node, first_block, fold.first_block);
      has_new |= is_block_in(node, fold.first_block, UINT64_MAX);
    }
    if (has_old && !has_new && may_keep(edge)) {
      keepers.push_back(&edge);
    } else {
      working.push_back(edge.to);
    }
  }
  // A batch may be a view of data that is in use.
  paths.Spread(working, held);
  for (Edge* edge : keepers) {
    for (const uint32_t node : paths.Spread({edge->to}, held)) {
      held[node] = false;
      if (is_block_in(node, first_block, fold.first_block)) edge->is_loop_variable = false;
    }
  }
}

std::map<format::Device, uint64_t> BytesInLoopVariables(const format::Snapshot& snapshot,
                                                        uint64_t first_block, uint64_t end_block) {
  const Paths paths(snapshot);
  const std::vector<bool> in_loop = paths.Reach(paths.from_variables);
  const std::vector<bool> elsewhere = paths.Reach(paths.from_roots);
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

}  // namespace vramtrace::folds
