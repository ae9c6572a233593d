// The recorder among threads, held against its own log. These also run under ThreadSanitizer.
#include "tracker/shim/recorder/recorder.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <mutex>
#include <random>
#include <thread>

#include "tracker/read/records/reader.h"
#include "tracker/read/records/replay.h"
#include "tracker/shim/recorder/snapshot_recorder.h"

namespace vramtrace::recorder {
namespace {

using format::Block;
using Sizes = std::map<uint64_t, uint64_t>;  // By address.

class RecorderTest : public testing::Test {
 protected:
  static std::string Output() {
    return testing::TempDir() + "recorder-" + std::to_string(getpid());
  }
  static void SetUpTestSuite() {
    setenv("VRAMTRACE_OUTPUT", Output().c_str(), 1);
    setenv("VRAMTRACE_MAX_LOG", "512KiB", 1);  // So that it is thinned as the threads run.
  }
  static void TearDownTestSuite() { std::filesystem::remove_all(Output()); }

  format::LogState ReadLog() {
    format::LogState state;
    const auto ended =
        format::ReadRecords(recorder.Folder() + "/" + format::kLogFile, format::FileKind::kLog,
                            std::bind_front(&format::LogState::Apply, &state));
    EXPECT_TRUE(ended.ok()) << ended.status();
    return state;
  }

  Recorder recorder;
  FoldRecorder folds{recorder};
  SnapshotRecorder snapshots{folds};
};

Sizes SizesOf(const std::vector<Block>& blocks) {
  Sizes sizes;
  for (const Block& block : blocks) {
    EXPECT_NE(block.stack, 0U);
    EXPECT_TRUE(sizes.emplace(block.address, block.size).second);
  }
  return sizes;
}

// An allocator whose threads free one another's blocks, and take one another's addresses.
class Heap {
 public:
  void Churn(Recorder& recorder, unsigned seed) {
    std::mt19937 chance(seed);
    for (int step = 0; step < 20'000; ++step) {
      const size_t index = chance() % slots_.size();
      const uintptr_t address = (index % 5 + 1) << 26 | index * 64;
      const std::lock_guard lock(slots_[index].mutex);
      uint64_t& size = slots_[index].size;
      if (size != 0) recorder.RemoveTensor(address);
      size = size != 0 ? 0 : 1 + chance() % (step % 50 == 0 ? 1 << 20 : 1 << 10);
      if (size != 0) recorder.AddTensor(address, size, format::kCpu);
      slots_[index].address = address;
    }
  }

  Sizes Live() const {
    Sizes sizes;
    for (const Slot& slot : slots_) {
      if (slot.size != 0) sizes[slot.address] = slot.size;
    }
    return sizes;
  }

 private:
  struct Slot {
    std::mutex mutex;
    uintptr_t address = 0;
    uint64_t size = 0;
  };
  std::array<Slot, 200> slots_;
};

TEST_F(RecorderTest, ThreadsThatTradeAddressesLeaveExactlyTheLiveBlocks) {
  Heap heap;
  {
    std::vector<std::jthread> threads;
    threads.reserve(9);
    for (unsigned seed = 0; seed < 8; ++seed)
      threads.emplace_back([&, seed] { heap.Churn(recorder, seed); });
    threads.emplace_back([&] {
      for (uintptr_t round = 1; round <= 20; ++round) {
        const uint32_t fold = folds.BeginFold("");
        recorder.Add({.address = round << 40, .size = 512, .kind = format::BlockKind::kPlain});
        recorder.AddTensor(round << 40, 256, 0, 256);
        recorder.RemoveTensor(round << 40, 0);
        recorder.Remove(Level::kDriver, round << 40);
        format::Snapshot snapshot = snapshots.Begin(fold);
        const std::string path = snapshots.ChoosePath(snapshot);
        snapshots.AddBlocks(snapshot);
        snapshots.Write(snapshot, path);
        folds.LogEndOfFold(snapshot);
        EXPECT_TRUE(format::ReadSnapshot(path).ok());
      }
    });
  }
  EXPECT_EQ(SizesOf(recorder.LiveBlocks()), heap.Live());
  recorder.Close();
  const format::LogState log = ReadLog();
  EXPECT_EQ(SizesOf(log.LiveBlocks()), heap.Live());
  EXPECT_NE(log.thinned().end_block, 0U);
  EXPECT_EQ(log.folds().size(), 20U);
}

TEST_F(RecorderTest, AFailureAmongThreadsIsTheLastRecord) {
  Heap heap;
  recorder.AddTensor(64, 8, format::kCpu);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (unsigned seed = 0; seed < 4; ++seed)
      threads.emplace_back([&, seed] { heap.Churn(recorder, seed); });
    while (folds.ProgressSoFar().end_block < 1000) std::this_thread::yield();
    while (!recorder.Abandon(std::string(5000, '/') + ": the cause")) continue;
  }
  uint8_t last = 0;
  const auto ended =
      format::ReadRecords(recorder.Folder() + "/" + format::kLogFile, format::FileKind::kLog,
                          [&](uint8_t tag, std::string_view) { return last = tag; });
  EXPECT_EQ(ended.value(), format::FileEnd::kOpen);
  EXPECT_EQ(last, format::Stopped::kTag);
  EXPECT_TRUE(ReadLog().failure().ends_with("/: the cause"));
}

TEST_F(RecorderTest, AloneEachEventIsInTheLogAtOnceWhateverItsNumbers) {
  std::mt19937_64 chance(1);
  Sizes expected;
  for (int bits = 1; bits <= 47; ++bits) {
    const uint64_t number = chance() >> (64 - bits) | uint64_t{1} << (bits - 1);
    const format::Device device = bits % 2 == 0 ? format::kCpu : bits * 3;
    recorder.AddTensor(number, number, device);
    EXPECT_EQ(ReadLog().LiveBlocks().back().Fields(), recorder.LiveBlocks().back().Fields());
    expected[number] = number;
    if (bits % 3 != 0) continue;
    recorder.RemoveTensor(expected.extract(number).key());
    EXPECT_EQ(SizesOf(ReadLog().LiveBlocks()), expected);
  }
}

TEST(Backlog, ALaneKeepsItsOrderAndRefusesWhatWouldBeMissed) {
  Backlog backlog;
  constexpr uintptr_t kAddress = 0x1000;
  EXPECT_FALSE(backlog.DeferAdd(kAddress, 8, 77));
  backlog.Learn(kAddress, 77, 5);
  EXPECT_FALSE(backlog.DeferAdd(kAddress, Backlog::kLargestTensor + 1, 77));
  EXPECT_FALSE(backlog.DeferRemove(kAddress));
  size_t deferred = 0;
  while (backlog.DeferAdd(kAddress, 8, 77) && backlog.DeferRemove(kAddress)) deferred += 2;
  EXPECT_EQ(deferred, Backlog::kLaneEvents);
  size_t seen = 0;
  backlog.Drain(backlog.waiting(), [&](const Backlog::Event& event) {
    EXPECT_EQ(event.stack, seen++ % 2 == 0 ? 5U : 0U);
  });
  EXPECT_EQ(std::pair(seen, backlog.waiting()), std::pair(deferred, 0UL));
  backlog.ForgetStacks();
  EXPECT_FALSE(backlog.DeferAdd(kAddress, 8, 77));
}

TEST(Clock, AfterABurstALargeBlockIsTimedAtOnceAndSmallOnesSoon) {
  for (const uint64_t bytes : {Clock::kAlwaysTimedBytes, uint64_t{8}}) {
    Clock clock;
    uint64_t before = 0;
    for (int i = 0; i < 5000; ++i) before = clock.OfBlock(8);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    for (uint32_t i = 0; bytes == 8 && i < Clock::kMostUntimed; ++i) clock.OfBlock(bytes);
    EXPECT_GE(clock.OfBlock(bytes), before + 2000);
  }
}

TEST(FixedWidth, DecodesToTheNumber) {
  std::mt19937_64 chance(1);
  const auto check = [](uint64_t number, uint64_t word, size_t bytes) {
    std::string_view in(reinterpret_cast<const char*>(&word), 8);
    uint64_t decoded = 0;
    EXPECT_TRUE(format::Decode(in, decoded));
    EXPECT_EQ(std::pair(decoded, in.size()), std::pair(number, 8 - bytes));
  };
  for (int i = 0; i < 1000; ++i) {
    const uint64_t number = i == 0 ? ~uint64_t{0} : chance() >> i % 64;
    check(number >> 43, format::InBytes<3>(number >> 43), 3);
    check(number >> 22, format::InBytes<6>(number >> 22), 6);
    check(number >> 15, format::InBytes<7>(number >> 15), 7);
    check(number >> 8, format::InBytes<8>(number >> 8), 8);
  }
}

}  // namespace
}  // namespace vramtrace::recorder
