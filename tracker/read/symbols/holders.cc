#include "tracker/read/symbols/holders.h"

#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <utility>

#include "tracker/read/symbols/chunks.h"
#include "tracker/read/symbols/roots.h"

namespace vramtrace::symbols {
namespace {

using format::NodeKind;
using format::Ownership;

// Spreads types along edges, the most trusted first. A chunk is typed at most once by its RTTI and
// once by a pointer, so each edge is read at most three times.
class TypePropagation {
 public:
  TypePropagation(const format::Snapshot& snapshot, const Modules& modules)
      : snapshot_(snapshot),
        types_(modules),
        roots_(snapshot, modules, types_),
        chunks_(snapshot.nodes, types_),
        is_visited_(snapshot.nodes.size()) {
    GroupEdges();
    const auto visit_all = [&](auto wanted) {
      for (uint32_t node = 0; node < snapshot.nodes.size(); ++node) {
        if (!is_visited_[node] && wanted(node, snapshot.nodes[node].kind)) Spread(node);
      }
    };
    visit_all([](uint32_t, NodeKind kind) {
      return kind == NodeKind::kGlobals || kind == NodeKind::kThreadLocals;
    });
    visit_all([&](uint32_t node, NodeKind) { return chunks_.IsTyped(node); });
    visit_all([](uint32_t, NodeKind kind) { return kind == NodeKind::kNativeFrame; });
    FollowWeakerPointers();
  }

  std::vector<format::NodeName> NodeNames() const {
    std::vector<format::NodeName> names;
    for (uint32_t node = 0; node < snapshot_.nodes.size(); ++node) {
      auto name = IsRoot(snapshot_.nodes[node].kind) ? roots_.NameOf(node) : chunks_.NameOf(node);
      if (name) names.push_back(std::move(*name));
    }
    return names;
  }

  std::vector<format::EdgeName> EdgeNames() {
    std::vector<format::EdgeName> names;
    for (uint32_t i = 0; i < snapshot_.edges.size(); ++i) {
      if (!IsValid(snapshot_.edges[i])) continue;
      if (std::optional<Word> word = WordAt(snapshot_.edges[i])) {
        names.push_back({i, std::move(word->name), word->ownership, std::string(word->field_type)});
      }
    }
    return names;
  }

 private:
  struct WeakerPointer {
    const format::Edge* edge;
    Word word;
    Trust trust;
  };

  bool IsValid(const format::Edge& edge) const {
    // A twin is known from the object's class, and has no offset.
    return edge.from < snapshot_.nodes.size() && edge.to < snapshot_.nodes.size() &&
           edge.evidence != format::Evidence::kTwin;
  }

  void GroupEdges() {
    first_edge_.assign(snapshot_.nodes.size() + 1, 0);
    for (const format::Edge& edge : snapshot_.edges) {
      if (IsValid(edge)) ++first_edge_[edge.from];
    }
    std::partial_sum(first_edge_.begin(), first_edge_.end(), first_edge_.begin());
    edges_.resize(first_edge_.back());
    for (auto edge = snapshot_.edges.rbegin(); edge != snapshot_.edges.rend(); ++edge) {
      if (IsValid(*edge)) edges_[--first_edge_[edge->from]] = &*edge;
    }
  }

  std::optional<Word> WordAt(const format::Edge& edge) {
    return IsRoot(snapshot_.nodes[edge.from].kind) ? roots_.WordAt(edge) : chunks_.WordAt(edge);
  }

  // Visits the node, and every chunk that is typed as a result with no loss of trust.
  void Spread(uint32_t start) {
    pending_.assign(1, start);
    for (size_t i = 0; i < pending_.size(); ++i) Visit(pending_[i]);
  }

  void Visit(uint32_t node) {
    is_visited_[node] = true;
    std::vector<std::pair<const format::Edge*, Word>> bounds;
    for (uint32_t i = first_edge_[node]; i < first_edge_[node + 1]; ++i) {
      const format::Edge& edge = *edges_[i];
      std::optional<Word> word = WordAt(edge);
      if (!word || word->target.form == Form::kNone) continue;
      if (snapshot_.nodes[edge.to].kind != NodeKind::kNative) continue;
      word->name.clear();
      if (word->bound != Bound::kNone) bounds.emplace_back(&edge, *word);
      Trust trust = chunks_.TrustOf(node);
      if (word->ownership != Ownership::kOwning) trust = std::max(trust, Trust::kLikely);
      if (word->may_be_stale || word->target.form == Form::kBox) trust = Trust::kDoubtful;
      if (trust != chunks_.TrustOf(node)) {
        waiting_[trust == Trust::kDoubtful].push_back({&edge, std::move(*word), trust});
      } else if (chunks_.TypeFromPointer(edge, *word, trust)) {
        pending_.push_back(edge.to);
      }
    }
    for (const auto& [edge, word] : bounds) chunks_.SetLiveRange(*edge, word);
  }

  void FollowWeakerPointers() {
    for (std::deque<WeakerPointer>& pointers : waiting_) {
      for (; !pointers.empty(); pointers.pop_front()) {
        const WeakerPointer& pointer = pointers.front();
        if (chunks_.TypeFromPointer(*pointer.edge, pointer.word, pointer.trust))
          Spread(pointer.edge->to);
      }
    }
  }

  const format::Snapshot& snapshot_;
  Types types_;
  Roots roots_;
  Chunks chunks_;
  std::vector<bool> is_visited_;
  std::vector<uint32_t> first_edge_;  // For each node, into `edges_`.
  std::vector<const format::Edge*> edges_;
  std::vector<uint32_t> pending_;
  std::array<std::deque<WeakerPointer>, 2> waiting_;  // The likely, then the doubtful.
};

}  // namespace

void NameHolders(format::Snapshot& snapshot, const Modules& modules) {
  TypePropagation propagation(snapshot, modules);
  snapshot.node_names = propagation.NodeNames();
  snapshot.edge_names = propagation.EdgeNames();
}

}  // namespace vramtrace::symbols
