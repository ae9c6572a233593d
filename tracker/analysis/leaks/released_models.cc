#include "tracker/analysis/leaks/released_models.h"

#include <algorithm>
#include <map>
#include <set>

#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {
namespace {

using format::NodeKind;

// Each set of variables costs a pass over the graph, and a program builds models in few places.
constexpr size_t kMostVariableSets = 16;

// What the statements on one stack assign.
struct Bindings {
  std::set<std::string> variables;
  Release release;
  bool is_running = false;  // The outermost of them has not finished.
};

class BindingFinder {
 public:
  explicit BindingFinder(HeapModel& heap) : heap_(heap) {
    for (const format::SourceText& text : heap.snapshot.sources)
      sources_[{text.file, text.line}] = &text;
    for (const format::Node& node : heap.snapshot.nodes) {
      if (node.kind == NodeKind::kPythonFrame) running_.emplace(node.file, node.position);
    }
  }

  const Bindings& Of(uint32_t stack) {
    const auto [entry, is_new] = by_stack_.try_emplace(stack);
    if (is_new) entry->second = Find(stack);
    return entry->second;
  }

 private:
  Bindings Find(uint32_t stack) {
    Bindings bindings;
    for (const SourceFrame& frame : heap_.stacks.FramesOf(stack)) {
      if (!frame.is_user || !frame.is_python || frame.function.ends_with("__init__")) continue;
      const auto source = sources_.find({frame.file, frame.line});
      if (source == sources_.end()) return {};  // It may assign anything.
      if (!source->second->targets.empty())
        bindings.is_running = running_.contains({frame.file, frame.line});
      for (const std::string& target : source->second->targets) {
        // Whether an attribute still has it is not known, since its object is not.
        if (target.find('.') != std::string::npos) return {};
        bindings.variables.insert(target);
        if (bindings.release.variable.empty() ||
            (bindings.release.deleted_at == 0 && source->second->deleted_at != 0))
          bindings.release = {target, frame, source->second->deleted_at};
      }
    }
    return bindings;
  }

  HeapModel& heap_;
  std::map<std::pair<std::string, uint32_t>, const format::SourceText*> sources_;
  std::set<std::pair<std::string, uint64_t>> running_;
  std::map<uint32_t, Bindings> by_stack_;
};

// What the edges from roots that `is_start` accepts lead to.
template <class IsStart>
NodeSet Reached(const HeapModel& heap, const IsStart& is_start) {
  NodeSet reached(heap.graph.node_count());
  for (const NodeId root : heap.roots) {
    for (const EdgeId id : heap.graph.Outgoing(root)) {
      if (is_start(root, id)) reached[heap.graph.edge(id).to] = true;
    }
  }
  Spread(heap.graph, reached, [](EdgeId /*id*/) { return true; });
  return reached;
}

struct Variables {
  NodeSet reached;
  bool has_model = false;  // They lead to some weight.
};

Variables Follow(const HeapModel& heap, const std::set<std::string>& names,
                 std::span<const Survivor> weights) {
  Variables variables{Reached(heap, [&](NodeId /*root*/, EdgeId id) {
    return names.contains(heap.graph.PythonReferenceOf(id).name);
  })};
  variables.has_model =
      std::ranges::any_of(weights, [&](auto& one) { return variables.reached[one.node]; });
  return variables;
}

}  // namespace

ReleasedModels::ReleasedModels(HeapModel& heap, uint64_t end_block) {
  if (!heap.graph.has_python() || !heap.Gap().empty()) return;
  Owners owners(heap, {});
  std::vector<Survivor> weights;
  for (const format::Block& block : heap.snapshot.blocks) {
    const Survivor one{&block, heap.graph.NodeOfBlock(block.id)};
    if (one.node != kNone && !block.is_segment && block.id < end_block &&
        owners.Of(one).role == format::Role::kWeight)
      weights.push_back(one);
  }
  if (weights.empty()) return;
  // As a forward pass has its model.
  const NodeSet in_library_call = Reached(heap, [&](NodeId root, EdgeId /*id*/) {
    return heap.graph.node(root).kind == NodeKind::kPythonFrame && !heap.objects.IsUsers(root);
  });
  const bool ends_fold = heap.snapshot.info.fold != 0 && !heap.snapshot.folds.empty() &&
                         heap.snapshot.folds.front().kind() != format::FoldKind::kWholeRun;

  BindingFinder finder(heap);
  std::map<std::set<std::string>, Variables> followed;
  const auto is_released = [&](const Survivor& weight, const Bindings& bindings) {
    if (bindings.variables.empty() || in_library_call[weight.node]) return false;
    if (followed.size() < kMostVariableSets && !followed.contains(bindings.variables))
      followed[bindings.variables] = Follow(heap, bindings.variables, weights);
    const auto variables = followed.find(bindings.variables);
    if (variables == followed.end() || variables->second.reached[weight.node]) return false;
    // A fold's model is done with. Elsewhere, a function that has returned may have stored it for
    // later use, so it takes a `del`, or another model in the variable.
    return ends_fold || (!bindings.is_running &&
                         (bindings.release.deleted_at != 0 || variables->second.has_model));
  };
  for (const Survivor& weight : weights) {
    const Bindings& bindings = finder.Of(weight.block->stack);
    if (is_released(weight, bindings)) {
      released_[weight.block->id] = bindings.release;
      classes_.insert(owners.Of(weight).model);
    } else {
      in_use_.push_back(weight.block->id);
    }
  }
  std::ranges::sort(in_use_);
}

const Release* ReleasedModels::Of(const Suspect& suspect) const {
  if (suspect.verdict != Verdict::kRetained) return nullptr;
  // With `best = model`, the program has only given it another name.
  if (!suspect.holders.empty() && !suspect.holders.front().steps.empty() &&
      classes_.contains(suspect.holders.front().steps.front().target.type))
    return nullptr;
  const Release* release = nullptr;
  for (const Survivor& survivor : suspect.blocks) {
    if (std::ranges::binary_search(in_use_, survivor.block->id)) return nullptr;
    if (const auto found = released_.find(survivor.block->id); found != released_.end())
      release = &found->second;
  }
  return release;
}

bool ReleasedModels::HasSuccessor(const Suspect& suspect) const {
  return !in_use_.empty() && std::ranges::all_of(suspect.blocks, [&](const Survivor& survivor) {
    return !released_.contains(survivor.block->id) || survivor.block->id < in_use_.back();
  });
}

void MarkHeld(const Release& release, Finding& finding) {
  finding.release = release;
  finding.fix = advice::FixForHeldModel(release, finding);
}

}  // namespace vramtrace::analysis
