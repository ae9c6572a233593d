#include <latch>
#include <stdexcept>
#include <thread>

#include "tests/driver/driver_fixture.h"
#include "tests/driver/fake_torch/torch.h"

namespace vramtrace::test {
namespace {

using torch::autograd::GraphTask;

class Backward : public DriverTest {
 protected:
  using Task = std::shared_ptr<GraphTask>;

  static uint32_t OriginOf(const void* data) {
    const uint32_t id = BlockAt(data).value().stack;
    for (const format::Stack& stack : Now().stacks) {
      if (stack.id == id) return stack.origin;
    }
    throw std::runtime_error("the block has no stack");
  }

  void* AllocateInNode(Task& task) {
    void* data = nullptr;
    engine_->evaluate_function(task, [&] { data = c10::alloc_cpu(8); });
    return data;
  }

  void* AllocateOnWorker(Task& task) {
    void* data = nullptr;
    std::thread([&] { data = AllocateInNode(task); }).join();
    return data;
  }

  const std::unique_ptr<torch::autograd::Engine> engine_ = torch::autograd::NewEngine();
  Task task_ = std::make_shared<GraphTask>();
  Task other_task_ = std::make_shared<GraphTask>();
};

TEST_F(Backward, ArgumentsResultAndExceptionsPassThrough) {
  const auto nothing = [] {};
  const auto fail = [] { throw std::logic_error("a node failed"); };
  EXPECT_THAT(engine_->execute_with_graph_task(task_, nothing, 2.5, 1, 2, 3),
              testing::ElementsAre(2.5, 1, 2, 3));
  EXPECT_THROW(engine_->execute_with_graph_task(task_, fail), std::logic_error);
}

TEST_F(Backward, OnlyAWorkersBlocksHaveAnOrigin) {
  engine_->execute_with_graph_task(task_, [&] {
    EXPECT_NE(OriginOf(AllocateOnWorker(task_)), 0);
    EXPECT_EQ(OriginOf(AllocateInNode(task_)), 0);
  });
  EXPECT_EQ(OriginOf(c10::alloc_cpu(8)), 0);
}

TEST_F(Backward, ConcurrentCallsKeepTheirOwnStacks) {
  std::latch begun(2);
  std::latch done(1);
  const std::function<void()> wait = [&] {
    begun.count_down();
    done.wait();
  };
  std::thread first([&] { engine_->execute_with_graph_task(task_, wait, 1); });
  std::thread second([&] { engine_->execute_with_graph_task(other_task_, wait, 2); });
  begun.wait();
  std::thread([&] {
    const uint32_t origin = OriginOf(AllocateInNode(task_));
    EXPECT_THAT(OriginOf(AllocateInNode(other_task_)),
                testing::AllOf(testing::Ne(0), testing::Ne(origin)));
    EXPECT_EQ(OriginOf(AllocateInNode(task_)), origin);
  }).join();
  done.count_down();
  first.join();
  second.join();
}

TEST_F(Backward, NewTaskAtAnOldAddressHasItsOwnStack) {
  std::thread([&] {
    std::thread([&] {
      engine_->execute_with_graph_task(
          task_, [] {}, 1);
    }).join();
    const uint32_t origin = OriginOf(AllocateInNode(task_));
    std::thread([&] {
      engine_->execute_with_graph_task(
          task_, [] {}, 2);
    }).join();
    EXPECT_NE(OriginOf(AllocateInNode(task_)), origin);
  }).join();
}

TEST_F(Backward, WorkerThatCallsItAgainKeepsTheOuterOrigin) {
  engine_->execute_with_graph_task(task_, [&] {
    std::thread([&] {
      const uint32_t outer = OriginOf(AllocateInNode(task_));
      engine_->execute_with_graph_task(
          other_task_, [&] { EXPECT_EQ(OriginOf(AllocateInNode(other_task_)), outer); });
    }).join();
    // The program's thread may run a node of that inner call, and must not stay marked by it.
    AllocateInNode(other_task_);
  });
  EXPECT_EQ(OriginOf(c10::alloc_cpu(8)), 0);
}

TEST_F(Backward, WorkerAllocatesIntoTheCapturesPool) {
  CUdeviceptr segment = 0;
  BeginCapture();
  engine_->execute_with_graph_task(task_, [&] {
    std::thread([&] {
      Check(cuCtxSetCurrent(context_));
      engine_->evaluate_function(task_, [&] { segment = Allocate(kMiB); });
    }).join();
  });
  EndCapture();
  EXPECT_EQ(PoolOfBlockAt(segment).value().kind, PoolKind::kGraph);
}

}  // namespace
}  // namespace vramtrace::test
