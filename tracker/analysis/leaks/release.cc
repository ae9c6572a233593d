#include "tracker/analysis/leaks/release.h"

#include <algorithm>
#include <deque>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/result/libtorch_tables.h"

namespace vramtrace::analysis {
namespace {

constexpr size_t kMostTargets = 512;  // Of statements, or of one `del`.
// A release may miss, or free besides, a hundredth of the finding.
constexpr uint64_t kBytesPerMiss = 100;

constexpr std::string_view kKeywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

bool IsIdentifier(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; }) &&
         std::ranges::find(kKeywords, name) == std::end(kKeywords);
}

// "" for a name that was masked, or that would need escapes.
std::string Quoted(const std::string& name) {
  const bool is_plain = std::ranges::all_of(
      name, [](char c) { return absl::ascii_isprint(c) && c != '\'' && c != '\\' && c != '*'; });
  return is_plain && !name.empty() ? "'" + name + "'" : "";
}

// Such as "[3]", or "" if the item's place is not known.
std::string SubscriptFor(const Reference& reference) {
  if (int64_t index = 0;
      reference.kind == Reference::kIndex && absl::SimpleAtoi(reference.name, &index))
    return absl::StrCat("[", index, "]");
  const std::string key = reference.kind == Reference::kKey ? Quoted(reference.name) : "";
  return key.empty() ? "" : "[" + key + "]";
}

// What comes before a global of this module or class, or nothing if it cannot be named.
std::optional<std::string> NamespaceOf(const StepSource& source) {
  std::vector<std::string> parts = absl::StrSplit(source.name, '.');
  if (!std::ranges::all_of(parts, IsIdentifier)) return std::nullopt;
  const bool is_module = parts.size() == 1 || source.file.ends_with("/" + parts.back() + ".py") ||
                         source.file.ends_with("/" + parts.back() + "/__init__.py");
  const std::string type = is_module ? "" : parts.back() + ".";
  if (!is_module) parts.pop_back();
  const std::string module = absl::StrJoin(parts, ".");
  // An import of it could overwrite a variable.
  return module == "__main__" ? type : "sys.modules['" + module + "']." + type;
}

bool IsCallable(const format::Node& node) {
  return node.type == "function" || node.type == "method" || node.type == "functools.partial";
}

// The program may go on using such a container, and whatever else is in it.
bool IsCutAtContainer(const HeapModel& heap, const Prefix& prefix) {
  const Hop& hop = prefix.hop_to_cut();
  const std::string type = heap.objects.TypeOf(hop.to);
  return !hop.IsItem() && !prefix.is_named_item && prefix.cut + 1 < prefix.hops.size() &&
         prefix.hops[prefix.cut + 1].IsItem() &&
         heap.graph.ClassOf(hop.to) == format::NodeClass::kContainer && type != "tuple" &&
         type != "frozenset";
}

}  // namespace

void ReleasePlan::AddStatement(const std::string& statement) {
  if (std::ranges::find(statements_, statement) == statements_.end())
    statements_.push_back(statement);
  is_possible_ &= statements_.size() <= kMostTargets;
}

// The expression for the last step's target. One that has none makes the plan impossible.
std::string ReleasePlan::ExpressionFor(Hops hops) {
  const std::optional<std::string> start =
      !hops.empty() && hops.front().source.kind == StepSource::kModule
          ? NamespaceOf(hops.front().source)
          : std::nullopt;
  is_possible_ &= start.has_value();
  std::string text = start.value_or("");
  for (const Hop& hop : hops) {
    // Each thread has its own attributes of a thread-local.
    is_possible_ &= hop.references.size() == 1 && !heap_.objects.IsThreadLocal(hop.from) &&
                    (&hop == hops.data() || heap_.graph.IsPython(hop.from));
    if (!is_possible_) return "";
    const Reference& reference = hop.references.front();
    if (reference.kind == Reference::kGlobal || reference.kind == Reference::kAttribute) {
      is_possible_ &= IsIdentifier(reference.name);
      absl::StrAppend(&text, reference.kind == Reference::kGlobal ? "" : ".", reference.name);
    } else if (hop.is_layer) {
      // Its key need not be its position.
      is_possible_ &= heap_.graph.ClassOf(hop.to) == format::NodeClass::kInstance &&
                      !heap_.objects.IsTensor(hop.to) && !Quoted(reference.name).empty();
      absl::StrAppend(&text, "._modules[", Quoted(reference.name), "]");
    } else {
      is_possible_ &= !SubscriptFor(reference).empty();
      text += SubscriptFor(reference);
    }
  }
  return text;
}

// Where a library has a call for it, its insides are left alone.
bool ReleasePlan::AddCallOfLibrary(const Group& group) {
  const Prefix& main = *group.front();
  const Hops hops = Hops(main.hops).first(main.cut + 1);
  if (!hops.front().references.empty() &&
      TableOfLibTorch(hops.front().references.front().name) == LibTorchTable::kAutocastCache) {
    is_possible_ &= heap_.graph.has_python();
    AddStatement("import torch; torch.clear_autocast_cache()");
    return true;
  }
  for (size_t i = 1; i < hops.size(); ++i) {
    const std::string_view package = hops[i].source.package();
    if (hops[i].Has(Reference::kCache)) {
      AddStatement(ExpressionFor(hops.first(i)) + ".cache_clear()");
    } else if (package == "torchmetrics") {
      for (const Prefix* prefix : group)
        AddStatement(ExpressionFor(Hops(prefix->hops).first(i)) + ".reset()");
    } else if (package == "peft") {
      // Only the wrapper forgets the adapter's configuration too.
      is_possible_ &= hops[i].source.name.starts_with("Peft");
      for (const Prefix* prefix : group) {
        const Hop& adapter = prefix->hop_to_cut();
        const std::string name = adapter.is_layer ? Quoted(adapter.references.back().name) : "";
        is_possible_ &= !name.empty() && adapter.source.name.ends_with("Dict");
        AddStatement(absl::StrCat(ExpressionFor(hops.first(i)), ".delete_adapter(", name, ")"));
      }
    } else {
      continue;
    }
    return true;
  }
  return false;
}

// `items` are those of one container.
void ReleasePlan::AddItems(const Group& items) {
  const Prefix& first = *items.front();
  const NodeId id = first.hop_to_cut().from;
  const std::string container = ExpressionFor(Hops(first.hops).first(first.cut));
  const std::string type = heap_.objects.TypeOf(id);
  absl::flat_hash_set<NodeId> targets;
  for (const Prefix* prefix : items) targets.insert(prefix->hop_to_cut().to);
  std::map<std::pair<int64_t, std::string>, std::string, std::greater<>> places;
  size_t count = 0;
  for (const EdgeId edge : heap_.graph.Outgoing(id)) {
    if (!targets.contains(heap_.graph.edge(edge).to)) continue;
    deleted_.push_back(edge);
    const Reference reference = heap_.graph.PythonReferenceOf(edge);
    if (reference.kind != Reference::kDictKey) ++count;
    int64_t index = 0;
    if (!absl::SimpleAtoi(reference.name, &index)) index = 0;
    places[{index, reference.name}] = SubscriptFor(reference);
  }
  // An older recording has no length, and so no way to tell what else a container has.
  const uint64_t length = heap_.graph.node(id).size;
  is_possible_ &= length != 0 && type != "tuple" && type != "frozenset";
  if (count == length) return AddStatement(container + ".clear()");
  // The highest index goes first, so that the others stay as they are.
  std::vector<std::string> deleted;
  for (const auto& [place, subscript] : places) {
    is_possible_ &= !subscript.empty() && places.size() <= kMostTargets;
    deleted.push_back(container + subscript);
  }
  if (!is_possible_) return;
  const auto span = places.begin()->first.first - places.rbegin()->first.first + 1;
  AddStatement(type == "list" && span == std::ssize(places) && span > 2
                   ? absl::StrCat("del ", container, "[", places.rbegin()->first.first, ":",
                                  places.begin()->first.first + 1, "]")
                   : "del " + absl::StrJoin(deleted, ", "));
}

void ReleasePlan::AddVariable(const Prefix& prefix, const Group& group) {
  const Hop& hop = prefix.hop_to_cut();
  const std::string variable = ExpressionFor(Hops(prefix.hops).first(prefix.cut + 1));
  is_possible_ &=
      prefix.cut == 0 || (heap_.graph.ClassOf(hop.from) == format::NodeClass::kInstance &&
                          !heap_.graph.node(hop.from).guards_attributes);
  if (heap_.objects.IsTensor(hop.to) && heap_.objects.HasGradFn(hop.to)) {
    const NodeId own = heap_.objects.BlockOf(hop.to);
    const auto block = std::ranges::find(prefix.blocks, own, &Survivor::node);
    if (block == prefix.blocks.end() || block->block->size <= BytesOf(group) / kBytesPerMiss) {
      if (own != kNone) kept_.push_back(own);
      return AddStatement(absl::StrCat(variable, " = ", variable, ".detach()"));
    }
  }
  // Code that tests an attribute for None goes on working. Deleting one bares the class's method.
  const bool is_deleted =
      prefix.is_named_item || (prefix.cut > 0 && IsCallable(heap_.graph.node(hop.to)));
  AddStatement(is_deleted ? "del " + variable : variable + " = None");
}

void ReleasePlan::Add(const Group& group) {
  if (!is_possible_ || AddCallOfLibrary(group)) return;
  std::map<NodeId, Group> containers;
  std::deque<Prefix> inner;
  absl::flat_hash_set<EdgeId> done;
  for (const Prefix* prefix : group) {
    if (!is_possible_) return;
    if (IsCutAtContainer(heap_, *prefix)) {
      spared_.push_back(prefix->hop_to_cut().edge);
      ++inner.emplace_back(*prefix).cut;
      prefix = &inner.back();
    }
    if (!done.insert(prefix->hop_to_cut().edge).second) continue;
    const Hops hops = Hops(prefix->hops).first(prefix->cut + 1);
    is_possible_ &= std::ranges::none_of(hops, [&](const Hop& hop) {
      return advice::IsPrivateToLibrary(hop, heap_.objects.IsUsers(hop.from));
    });
    if (hops.back().IsItem()) {
      containers[hops.back().from].push_back(prefix);
    } else {
      AddVariable(*prefix, group);
    }
  }
  for (const auto& [id, items] : containers) {
    if (is_possible_) AddItems(items);
  }
}

std::string ReleasePlan::Finish(const std::vector<Survivor>& blocks, EdgeSet cut) const {
  if (!is_possible_ || statements_.empty()) return "";
  for (const EdgeId edge : spared_) cut[edge] = false;
  for (const EdgeId edge : deleted_) cut[edge] = true;
  const auto alive = [&](const EdgeSet& edges, int collections) {
    NodeSet nodes = heap_.liveness->Alive(edges, collections);
    for (const NodeId block : kept_) nodes[block] = true;
    return nodes;
  };
  const auto bytes_left = [&](const NodeSet& nodes) {
    uint64_t bytes = 0;
    for (const Survivor& one : blocks) bytes += nodes[one.node] ? one.block->size : 0;
    return bytes;
  };
  const uint64_t tolerance = BytesOf(blocks) / kBytesPerMiss;
  const NodeSet after = alive(cut, LivenessSimulator::kUntilStable);
  if (bytes_left(after) > tolerance) return "";

  NodeSet others = heap_.liveness->Rooted(heap_.liveness->NoCut());
  for (const Survivor& one : blocks) others[one.node] = false;
  uint64_t lost = 0;
  for (const format::Block& block : heap_.snapshot.blocks) {
    const NodeId node = heap_.graph.NodeOfBlock(block.id);
    if (node != kNone && others[node] && !after[node] && block.device == blocks[0].block->device)
      lost += block.size;
  }
  if (lost > tolerance) return "";

  std::string text;
  bool follows_deletion = false;
  for (const std::string& statement : statements_) {
    const bool is_deletion = statement.starts_with("del ");
    const bool joins = std::exchange(follows_deletion, is_deletion) && is_deletion;
    text += joins ? "," + statement.substr(3) : (text.empty() ? "" : "; ") + statement;
  }
  if (text.find("sys.modules[") != std::string::npos) text.insert(0, "import sys; ");
  return bytes_left(alive(cut, 0)) > tolerance ? text + "; import gc; gc.collect()" : text;
}

std::string WhyNoRelease(const Path& holder) {
  const std::string start = "`release` cannot free it";
  switch (holder.steps.empty() ? StepSource::kOmitted : holder.steps.front().source.kind) {
    case StepSource::kFunction:
    case StepSource::kSuspendedFunction:
      return start + ": no statement reaches a function's local variable.";
    case StepSource::kNativeFunction:
    case StepSource::kBinary:
    case StepSource::kThreadLocals:
      return start + ": no statement reaches what C++ holds.";
    default:
      return start + ": no statement is known to free this and nothing that is in use.";
  }
}

}  // namespace vramtrace::analysis
