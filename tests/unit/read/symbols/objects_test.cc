#include <gtest/gtest.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "tests/unit/read/symbols/process_graph.h"

// Defined in hidden_class.cc, and only declared here.
struct Hidden;
Hidden* MakeHidden(float* block);

namespace {

using vramtrace::symbols::Block;
using vramtrace::symbols::ProcessGraph;

struct Layer {
  virtual ~Layer() = default;
  float* bias = nullptr;
};
struct Tagged {
  virtual ~Tagged() = default;
};
struct Dense : Layer, virtual Tagged {
  float* weights = nullptr;
};
struct Scale : Layer {
  float* factor = nullptr;
};

struct Learner;
struct SaveBest {
  std::shared_ptr<Learner> learner;
  std::weak_ptr<Learner> observed;
};
struct Learner {
  std::vector<std::shared_ptr<SaveBest>> callbacks;
  float* weights = nullptr;
};

struct Mixed {
  double rate;
  uint64_t handle;
  char bytes[8];
  union {
    float* pointer;
    double number;
  } either;
  bool flag;
  alignas(16) float* aligned;
};

struct Store {
  std::vector<float*> best_weights;
};
Store& Checkpoints() {
  static Store store;
  return store;
}

// Fills an object with the address of a block.
void Fill(Mixed& mixed) {
  const float* block = Block(1);
  for (size_t i = 0; i < sizeof(mixed); i += sizeof(block)) {
    std::memcpy(reinterpret_cast<char*>(&mixed) + i, &block, sizeof(block));
  }
}

const void* ControlWord(const void* shared) { return static_cast<void* const*>(shared) + 1; }

Mixed mixed;
Mixed* plain_mixed;
Hidden* hidden;
std::unique_ptr<Layer> layer;
std::vector<Scale> scales;
std::weak_ptr<Learner> observer;
std::shared_ptr<const Store> shared_store;
thread_local Store per_thread;

class Objects : public testing::Test {
 protected:
  template <class T>
  void ResolveFrom(const T& global) {
    graph_.AddGlobal(global);
    graph_.Resolve();
  }

  ProcessGraph graph_;
};

TEST_F(Objects, FunctionStatic) {
  Checkpoints().best_weights = {Block(1)};
  ResolveFrom(Checkpoints());
  EXPECT_EQ(graph_.PathTo(1), "Checkpoints()::store.best_weights [*]");
}

TEST_F(Objects, ThreadLocal) {
  per_thread.best_weights = {Block(1)};
  graph_.AddThreadLocal(per_thread);
  graph_.Resolve();
  EXPECT_EQ(graph_.PathTo(1), "per_thread.best_weights [*]");
}

TEST_F(Objects, TheDeclaredTypeDecidesOwnership) {
  Fill(mixed);
  ResolveFrom(mixed);
  EXPECT_EQ(graph_.EdgesTo(1), (std::vector<std::string>{
                                   "mixed.rate: none", "mixed.handle: raw", "mixed.bytes: unknown",
                                   "mixed.either: unknown", "mixed: none", "mixed: none",
                                   "mixed.aligned: raw", "mixed: none"}));
}

TEST_F(Objects, APlainPointerMayDangleSoItRemovesNoEdge) {
  const auto owner = std::make_unique<Mixed>();
  Fill(*owner);
  plain_mixed = owner.get();
  ResolveFrom(plain_mixed);
  EXPECT_EQ(graph_.Describe(&owner->rate), ".rate: unknown");
}

TEST_F(Objects, ATypeThatDoesNotFitIsNotGiven) {
  const auto small = std::make_unique<float*>(Block(1));
  plain_mixed = reinterpret_cast<Mixed*>(small.get());
  ResolveFrom(plain_mixed);
  EXPECT_EQ(graph_.PathTo(1), "plain_mixed <?> ?");
}

TEST_F(Objects, ADeclarationLeadsToItsDefinition) {
  hidden = MakeHidden(Block(1));
  ResolveFrom(hidden);
  EXPECT_EQ(graph_.PathTo(1), "hidden <Hidden> .secret");
  EXPECT_TRUE(graph_.NameOf(hidden).file.ends_with("/tests/unit/read/symbols/hidden_class.cc"));
}

TEST_F(Objects, RttiBeatsTheStaticType) {
  auto dense = std::make_unique<Dense>();
  dense->bias = Block(1);
  dense->weights = Block(2);
  layer = std::move(dense);
  ResolveFrom(layer);
  EXPECT_EQ(graph_.PathTo(1), "layer <Dense> .bias");
  EXPECT_EQ(graph_.PathTo(2), "layer <Dense> .weights");
}

TEST_F(Objects, StorageIsNotMistakenForItsFirstElement) {
  scales.resize(3);
  scales[2].factor = Block(1);
  ResolveFrom(scales);
  EXPECT_EQ(graph_.PathTo(1), "scales [*].factor");
}

TEST_F(Objects, AnObjectIsNotMistakenForItsFirstMember) {
  struct Trainer {
    Scale scale;
    float* state;
  };
  static const auto trainer = std::make_unique<Trainer>(Trainer{{}, Block(1)});
  ResolveFrom(trainer);
  EXPECT_EQ(graph_.Describe(&trainer->state), ".state: raw");
}

TEST_F(Objects, ACycleThatOnlyAWeakPointerSeesIsStillNamed) {
  auto learner = std::make_shared<Learner>();
  learner->weights = Block(1);
  learner->callbacks = {std::make_shared<SaveBest>(SaveBest{learner, learner})};
  const SaveBest& callback = *learner->callbacks[0];
  observer = learner;
  ResolveFrom(observer);
  EXPECT_EQ(graph_.PathTo(1), "");
  EXPECT_EQ(graph_.PathTo(1, &callback), ".learner <Learner> .weights");
  EXPECT_EQ(graph_.Describe(ControlWord(&observer)), "observer: weak");
  EXPECT_EQ(graph_.Describe(&learner->callbacks), ".callbacks: owning");
  EXPECT_EQ(graph_.Describe(ControlWord(learner->callbacks.data())), "[*]: owning");
  EXPECT_EQ(graph_.Describe(ControlWord(&callback.learner)), ".learner: owning");
  EXPECT_EQ(graph_.Describe(ControlWord(&callback.observed)), ".observed: weak");
  EXPECT_EQ(graph_.NameOf(&callback).type, "SaveBest");
  learner->callbacks.clear();
}

TEST_F(Objects, ADestroyedObjectHoldsNothing) {
  observer = std::make_shared<Learner>(Learner{{}, Block(1)});
  ResolveFrom(observer);
  EXPECT_EQ(graph_.EdgesTo(1).at(0), ": none");
}

TEST_F(Objects, ASeparateControlBlockTypesItsObject) {
  const auto deleter = [](const Store* store) { delete store; };
  for (const auto& pointer : {std::shared_ptr<const Store>(new Store{{Block(1)}}),
                              std::shared_ptr<const Store>(new Store{{Block(1)}}, deleter),
                              std::shared_ptr<const Store>(new Store{{Block(1)}}, +deleter)}) {
    shared_store = pointer;
    ProcessGraph graph;
    graph.AddGlobal(*static_cast<void* const*>(ControlWord(&shared_store)));
    graph.Resolve();
    EXPECT_EQ(graph.PathTo(1), "shared_store <Store> <Store> .best_weights [*]");
  }
}

TEST_F(Objects, EdgesThatLeadNowhereAreIgnored) {
  graph_.snapshot().nodes = {{.type = "not a mangled name"}};
  graph_.snapshot().edges = {{.from = 7, .to = 0}, {.from = 0, .to = 7}, {.offset = -8}};
  graph_.Resolve();
  EXPECT_TRUE(graph_.snapshot().edge_names.empty());
}

}  // namespace
