#include <gtest/gtest.h>

#include <any>
#include <array>
#include <atomic>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "tests/unit/read/symbols/process_graph.h"

namespace {

using vramtrace::symbols::Block;
using vramtrace::symbols::ProcessGraph;

struct Weights {
  int step = 0;
  float* data = nullptr;
};

// One variable for each type.
template <class T>
T kept;

class Containers : public testing::Test {
 protected:
  template <class T>
  void Keep(T value) {
    kept<T> = std::move(value);
    graph_.AddGlobal(kept<T>);
    graph_.Resolve();
  }

  // The path after the variable's name.
  std::string Path(int block) const {
    std::string path = graph_.PathTo(block);
    int depth = 0;
    for (size_t i = 0; i < path.size(); ++i) {
      if (path[i] == '<') ++depth;
      if (path[i] == '>' && --depth == 0) return "kept" + path.substr(i + 1);
    }
    return path;
  }

  ProcessGraph graph_;
};

TEST_F(Containers, Vector) {
  Keep(std::vector<Weights>{{0, Block(1)}, {0, Block(2)}});
  EXPECT_EQ(Path(2), "kept [*].data");
  const auto& vector = kept<std::vector<Weights>>;
  const auto* words = reinterpret_cast<void* const*>(&vector);
  EXPECT_EQ(graph_.Describe(&words[0]), "kept<std::vector<Weights>>: owning");
  EXPECT_EQ(graph_.Describe(&words[1]), "kept<std::vector<Weights>>: owning");
  EXPECT_EQ(graph_.FieldType(&words[0]), "std::vector<Weights>");
  EXPECT_EQ(graph_.Describe(&vector[1].data), "[*].data: raw");
  EXPECT_EQ(graph_.FieldType(&vector[1].data), "float*");
}

TEST_F(Containers, ElementsPastTheEndOfAVectorHoldNothing) {
  std::vector<float*> vector = {Block(1), Block(2)};
  vector.pop_back();
  Keep(std::move(vector));
  EXPECT_EQ(Path(1), "kept [*]");
  EXPECT_EQ(Path(2), "");
}

TEST_F(Containers, DequeHoldsOnlyWhatIsBetweenItsEnds) {
  std::deque<float*> deque;
  for (int i = 1; i <= 200; ++i) deque.push_back(Block(i));
  deque.pop_front();
  deque.pop_back();
  Keep(std::move(deque));
  EXPECT_EQ(Path(1), "");
  for (const int block : {2, 100, 199}) EXPECT_EQ(Path(block), "kept [*]");
  EXPECT_EQ(Path(200), "");
}

TEST_F(Containers, Queue) {
  Keep(std::queue<Weights>({{0, Block(1)}}));
  EXPECT_EQ(Path(1), "kept [*].data");
}

TEST_F(Containers, Lists) {
  Keep(std::list<float*>{Block(1), Block(2), Block(3)});
  Keep(std::forward_list<Weights>{{0, Block(4)}, {0, Block(5)}});
  EXPECT_EQ(Path(2), "kept [*]");
  EXPECT_EQ(Path(5), "kept [*].data");
  EXPECT_EQ(graph_.Describe(&kept<std::list<float*>>.front() - 2), ": owning");
}

TEST_F(Containers, MapsAndSets) {
  Keep(std::map<int, std::vector<float*>>{{1, {Block(1)}}, {2, {Block(2)}}, {3, {}}, {4, {}}});
  Keep(std::multimap<float*, Weights>{{Block(3), {0, Block(4)}}});
  Keep(std::set<float*>{Block(5)});
  EXPECT_EQ(Path(2), "kept [*] [*]");
  EXPECT_EQ(Path(3), "kept [*] (key)");
  EXPECT_EQ(Path(4), "kept [*].data");
  EXPECT_EQ(Path(5), "kept [*]");
  EXPECT_EQ(graph_.FieldType(&kept<std::map<int, std::vector<float*>>>[1]), "std::vector<float*>");
}

TEST_F(Containers, HashTables) {
  Keep(std::unordered_map<std::string, Weights>{{"a", {0, Block(1)}}, {"b", {0, Block(2)}}});
  Keep(std::unordered_multiset<float*>{Block(3), Block(4)});
  for (const int block : {1, 2}) EXPECT_EQ(Path(block), "kept [*].data");
  for (const int block : {3, 4}) EXPECT_EQ(Path(block), "kept [*]");
}

TEST_F(Containers, NodesDoNotHoldTheirContainer) {
  Keep(std::make_unique<std::list<float*>>(1, Block(1)));
  const auto& list = *kept<std::unique_ptr<std::list<float*>>>;
  EXPECT_EQ(Path(1), "kept <std::list<float*>> [*]");
  EXPECT_EQ(graph_.Describe(&list.front() - 2), ": none");
}

TEST_F(Containers, PairsTuplesAndArrays) {
  Keep(std::pair<int, Weights>{0, {0, Block(1)}});
  Keep(std::tuple<float*, int, Weights>{Block(2), 0, {0, Block(3)}});
  Keep(std::array<Weights, 2>{{{}, {0, Block(4)}}});
  EXPECT_EQ(Path(1), "kept.second.data");
  EXPECT_EQ(Path(2), "kept[0]");
  EXPECT_EQ(Path(3), "kept[2].data");
  EXPECT_EQ(Path(4), "kept[*].data");
}

TEST_F(Containers, OptionalsAndVariants) {
  Keep(std::optional<std::vector<float*>>({Block(1)}));
  Keep(std::variant<double, Weights>(Weights{0, Block(2)}));
  Keep(std::variant<uint64_t, float*>(Block(3)));
  EXPECT_EQ(Path(1), "kept [*]");
  EXPECT_EQ(Path(2), "kept.data");
  EXPECT_EQ(graph_.EdgesTo(3).at(0), "kept<std::variant<unsigned long, float*>>: unknown");
}

TEST_F(Containers, Atomic) {
  kept<std::atomic<Weights*>> = new Weights{0, Block(1)};
  graph_.AddGlobal(kept<std::atomic<Weights*>>);
  graph_.Resolve();
  EXPECT_EQ(Path(1), "kept <Weights> .data");
}

TEST_F(Containers, UniquePointers) {
  Keep(std::make_unique<Weights>(Weights{0, Block(1)}));
  auto array = std::make_unique<std::vector<float*>[]>(3);
  array[2] = {Block(2)};
  Keep(std::move(array));
  EXPECT_EQ(Path(1), "kept <Weights> .data");
  EXPECT_EQ(Path(2), "kept <std::vector<float*>[]> [*] [*]");
}

TEST_F(Containers, UniquePointerWithADeleterOwnsABlock) {
  using Pointer = std::unique_ptr<float, void (*)(float*)>;
  static const Pointer owner(Block(1), [](float*) {});
  graph_.AddGlobal(owner);
  graph_.Resolve();
  EXPECT_TRUE(graph_.EdgesTo(1).at(0).ends_with("::TestBody()::owner: owning"));
}

TEST_F(Containers, FunctionsAndAny) {
  Keep(std::function<float*()>([block = Block(1)] { return block; }));
  Keep(std::function<void()>([blocks = std::vector{Block(2)}] {}));
  Keep(std::any(Block(3)));
  EXPECT_EQ(Path(1), "kept (captured)");
  EXPECT_EQ(Path(2), "kept (captured) ? <?> ?");
  EXPECT_EQ(graph_.EdgesTo(3).at(0), "kept<std::any>: unknown");
}

}  // namespace
