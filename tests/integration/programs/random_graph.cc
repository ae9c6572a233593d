// Builds random graphs of C++ objects around tensors, and really frees them on request.
// It reads one command a line, and answers each. tests/integration/test_predictions.py has them.
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>
#include <vramtrace/vramtrace.h>

#include <array>
#include <deque>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <unordered_map>

struct Node;
using Link = std::shared_ptr<Node>;

// Each container has one item at most, so that a path names one edge.
struct Node {
  Link next;
  std::vector<Link> vector;
  std::map<int, Link> map;
  std::unordered_map<int, Link> table;
  std::list<Link> list;
  std::deque<Link> deque;
  std::unique_ptr<Link> unique;
  std::weak_ptr<Node> weak;
  Node* borrowed = nullptr;
  at::Tensor tensor;
};

Link root_a, root_b, root_c;
std::vector<std::weak_ptr<Node>> observers;
std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> storages;

constexpr int64_t kUnit = 512;
constexpr int kNodes = 10;

void Connect(Node& from, const Link& to, unsigned how) {
  switch (how) {
    case 0:
      from.next = to;
      break;
    case 1:
      from.vector = {to};
      break;
    case 2:
      from.map[0] = to;
      break;
    case 3:
      from.table[0] = to;
      break;
    case 4:
      from.list = {to};
      break;
    case 5:
      from.deque = {to};
      break;
    case 6:
      from.unique = std::make_unique<Link>(to);
      break;
    case 7:
      from.weak = to;
      break;
    case 8:
      from.borrowed = to.get();
      break;
    default:  // These leave its address behind in their storage.
      from.vector.push_back(to);
      from.vector.pop_back();
      from.deque.push_back(to);
      from.deque.pop_back();
  }
}

[[gnu::noinline]] void Build(unsigned seed, c10::Device device) {
  std::mt19937 chance(seed);
  std::array<Link, kNodes> nodes;
  storages.clear();
  for (int bit = 0; bit < kNodes; ++bit) {
    nodes[bit] = chance() % 2 == 0 ? std::make_shared<Node>() : Link(new Node);
    nodes[bit]->tensor = at::zeros({kUnit / 4 << bit}, device);
    storages.push_back(nodes[bit]->tensor.storage().getWeakStorageImpl());
    observers.push_back(nodes[bit]);
  }
  for (auto edges = 10 + chance() % 12; edges > 0; --edges) {
    Node& from = *nodes[chance() % kNodes];
    const Link& to = nodes[chance() % kNodes];
    Connect(from, to, chance() % 10);
  }
  for (Link* root : {&root_a, &root_b, &root_c})
    *root = chance() % 3 != 0 ? nodes[chance() % kNodes] : nullptr;
}

// The link that a step of a path names, or null. Subscripts add nothing here.
Link* Follow(Node* node, const std::string& step) {
  if (step == "root_a") return &root_a;
  if (step == "root_b") return &root_b;
  if (step == "root_c") return &root_c;
  if (step == "Node.next") return &node->next;
  if (step == "Node.vector") return &node->vector.front();
  if (step == "Node.map") return &node->map.begin()->second;
  if (step == "Node.table") return &node->table.begin()->second;
  if (step == "Node.list") return &node->list.front();
  if (step == "Node.deque") return &node->deque.front();
  return step == "Node.unique" ? node->unique.get() : nullptr;
}

// What is cut stays alive until all the cuts are made, so that later paths can still be followed.
std::vector<Link*> links_to_cut;
std::vector<at::Tensor*> tensors_to_cut;

void MarkCut(std::istream& steps) {
  Link* link = nullptr;
  for (std::string step; std::getline(steps, step, '\t');) {
    if (step == "Node.tensor") return tensors_to_cut.push_back(&(*link)->tensor);
    if (Link* next = Follow(link != nullptr ? link->get() : nullptr, step)) link = next;
  }
  links_to_cut.push_back(link);
}

[[gnu::noinline]] void Collect() {
  std::vector<Link> dropped;
  dropped.reserve(links_to_cut.size());
  for (at::Tensor* tensor : std::exchange(tensors_to_cut, {})) tensor->reset();
  for (Link* link : std::exchange(links_to_cut, {})) dropped.push_back(std::move(*link));
}

int main(int /*argc*/, char** argv) {
  for (std::string line, command; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::getline(words, command, '\t');
    if (command == "snapshot") {
      std::cout << vramtrace::Snapshot() << std::endl;
      continue;
    }
    if (unsigned seed = 0; command == "build" && words >> seed) Build(seed, c10::Device(argv[1]));
    if (command == "cut") MarkCut(words);
    if (command == "collect") Collect();
    if (command == "clear") root_a = root_b = root_c = nullptr;
    int64_t live = 0;
    for (size_t bit = 0; bit < storages.size(); ++bit)
      live += storages[bit].expired() ? 0 : kUnit << bit;
    std::cout << live << std::endl;
  }
}
