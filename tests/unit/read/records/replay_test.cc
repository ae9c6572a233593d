#include "tracker/read/records/replay.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "tracker/read/records/reader.h"

namespace vramtrace::format {
namespace {

using ::testing::ElementsAre;

template <class T>
bool Feed(LogState& state, const T& record) {
  std::string bytes;
  Encode(record, bytes);
  std::string_view in = bytes;
  uint8_t tag = 0;
  std::string_view body;
  return Decode(in, tag) && Decode(in, body) && state.Apply(tag, body);
}

template <class... Records>
LogState Replay(const Records&... records) {
  LogState state;
  EXPECT_TRUE((Feed(state, records) && ...));
  return state;
}

template <class T>
std::vector<uint64_t> IdsOf(const std::vector<T>& records) {
  std::vector<uint64_t> ids;
  ids.reserve(records.size());
  for (const T& record : records) ids.push_back(record.id);
  return ids;
}

TEST(LogState, KeepsTheLatestOfWhatIsLive) {
  const LogState state = Replay(
      Block{.id = 1}, Block{.id = 2}, Block{.id = 3}, Block{.id = 1, .is_segment = true},
      Owner{.block = 2, .model = "Freed"}, Owner{.block = 3, .model = "Layer"},
      Owner{.block = 3, .model = "Net"}, Free{.block = 2, .time = 9}, Card{.device = 1, .free = 5},
      Card{.device = 1, .free = 4}, Oom{.id = 2}, Oom{.id = 1}, Oom{.id = 2, .is_retry = true});
  const Snapshot snapshot = state.ToSnapshot();
  ASSERT_THAT(IdsOf(snapshot.blocks), ElementsAre(1, 3));
  EXPECT_TRUE(snapshot.blocks[0].is_segment);
  ASSERT_EQ(snapshot.owners.size(), 1U);
  EXPECT_EQ(snapshot.owners[0].model, "Net");
  EXPECT_EQ(snapshot.cards.at(0).free, 4);
  EXPECT_EQ(snapshot.info.time, 9U);
  EXPECT_EQ(snapshot.info.end_block, 4U);
  ASSERT_THAT(IdsOf(state.ooms()), ElementsAre(1, 2));
  EXPECT_TRUE(state.ooms()[1].is_retry);
  EXPECT_FALSE(state.has_gaps());
}

TEST(LogState, ASnapshotHasOnlyTheStacksThatItNeeds) {
  const LogState state =
      Replay(Module{.id = 1}, Module{.id = 2}, Frame{.id = 1, .module = 1},
             Frame{.id = 2, .module = 2}, Frame{.id = 3, .caller = 1}, Stack{.id = 1, .native = 3},
             Stack{.id = 2, .native = 2}, Stack{.id = 3, .origin = 1}, Block{.id = 1, .stack = 3});
  const Snapshot snapshot = state.ToSnapshot();
  EXPECT_THAT(IdsOf(snapshot.stacks), ElementsAre(1, 3));
  EXPECT_THAT(IdsOf(snapshot.frames), ElementsAre(1, 3));
  EXPECT_THAT(IdsOf(snapshot.modules), ElementsAre(1));
  EXPECT_THAT(IdsOf(state.ToSnapshot(std::array{2U, 77U}).stacks), ElementsAre(1, 2, 3));
}

TEST(LogState, RandomRecordsMakeAValidSnapshot) {
  std::mt19937 random(1);
  const auto id = [&] { return static_cast<uint32_t>(random() % 40); };
  LogState state;
  for (int i = 0; i < 100; ++i) {
    Feed(state, Module{.id = id()});
    Feed(state, Code{.id = id()});
    Feed(state, Frame{.id = id(), .caller = id(), .module = id(), .code = id()});
    Feed(state, Stack{.id = id(), .native = id(), .python = id(), .origin = id()});
    Feed(state, Block{.id = id(), .stack = id()});
    Feed(state, Free{.block = id()});
    Feed(state, Card{.device = i % 3, .context_stack = id()});
  }
  EXPECT_TRUE(state.has_gaps());
  const std::string path = ::testing::TempDir() + "replay-" + std::to_string(getpid());
  ASSERT_EQ(WriteSnapshot(state.ToSnapshot(), path), 0);
  EXPECT_EQ(ReadSnapshot(path).status(), absl::OkStatus());
  unlink(path.c_str());
}

}  // namespace
}  // namespace vramtrace::format
