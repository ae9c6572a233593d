#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/unit/read/trace/log_folder.h"
#include "tracker/read/records/limits.h"
#include "tracker/read/trace/snapshot_trace.h"

namespace vramtrace::trace {
namespace {

using format::Block;
using format::BlockKind;
using format::Free;
using format::Oom;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Story {
  Observer observer() {
    const auto on_event = [this](const Event& event) {
      const char* kind = event.is_free ? "free " : event.block.is_segment ? "segment " : "block ";
      lines.push_back(absl::StrCat(kind, event.block.address, " at ", event.time));
    };
    const auto on_oom = [this](const Oom& oom) {
      lines.push_back(absl::StrCat(oom.is_retry ? "retry " : "oom ", oom.id));
    };
    const auto on_sample = [this](const format::Sample& sample) {
      lines.push_back(absl::StrCat("sample at ", sample.time));
    };
    return {on_event, on_oom, on_sample};
  }
  std::vector<std::string> lines;
};

std::vector<std::string> StoryOf(Trace& trace) {
  Story story;
  EXPECT_TRUE(trace.Replay(story.observer()).ok());
  return story.lines;
}

TEST(LogTrace, TellsEachBlockOnceAndAsItTurnedOut) {
  LogFolder log;
  const Block unmapped{.id = 1, .address = 7, .time = 1, .kind = BlockKind::kVirtual};
  Block mapped = unmapped;
  mapped.address = 100;
  Block segment = mapped;
  segment.is_segment = true;
  log.Append(unmapped, Free{1, 2}, mapped, segment, Block{.id = 2, .address = 101, .time = 3},
             Oom{.id = 1, .time = 4}, Free{2, 5}, Oom{.id = 1, .time = 4, .is_retry = true},
             Free{9, 6}, Free{1, 7});
  const auto trace = log.Open();
  EXPECT_THAT(StoryOf(*trace), ElementsAre("segment 100 at 1", "block 101 at 3", "retry 1",
                                           "free 101 at 5", "free 100 at 7"));
  EXPECT_EQ(trace->outline().end_time, 7U);
}

TEST(LogTrace, RefusesBlocksWhoseSumsWouldOverflow) {
  LogFolder log;
  for (uint64_t id = 1; id <= 1 + format::kMaxLiveBytes / format::kMaxBlockBytes; ++id)
    log.Append(Block{.id = id, .size = format::kMaxBlockBytes});
  Story story;
  EXPECT_FALSE(log.Open()->Replay(story.observer()).ok());
  log.Clear();
  log.Append(Block{.id = 1, .size = uint64_t{1} << 63});
  log.Save();
  EXPECT_FALSE(OpenTrace(log.path()).ok());
}

TEST(LogTrace, PutsWhatAThinnedLogInheritsInOrder) {
  LogFolder log;
  log.Append(format::Thinned{.time = 50, .end_block = 9, .ooms = 2}, format::Sample{.time = 20},
             Oom{.id = 2, .time = 40}, Block{.id = 8, .address = 80, .time = 30},
             Block{.id = 3, .address = 30, .time = 10}, Free{8, 49},
             Block{.id = 9, .address = 90, .time = 60});
  const auto trace = log.Open();
  EXPECT_EQ(trace->outline().events_begin, 50U);
  EXPECT_THAT(StoryOf(*trace), ElementsAre("sample at 20", "block 30 at 10", "block 80 at 30",
                                           "oom 2", "free 80 at 50", "block 90 at 60"));
}

TEST(LogTrace, IgnoresWhatIsAppendedAndRefusesALogThatIsReplaced) {
  LogFolder log;
  log.Append(Block{.id = 1, .address = 10, .time = 1});
  const auto trace = log.Open();
  log.Append(Free{1, 2});
  log.Save();
  EXPECT_THAT(StoryOf(*trace), ElementsAre("block 10 at 1"));

  log.Clear();
  log.Append(format::Thinned{.time = 5, .end_block = 2});
  log.Save();
  Story story;
  EXPECT_THAT(std::string(trace->Replay(story.observer()).message()),
              HasSubstr("thinned while it was read"));
}

TEST(LogTrace, NamesTheStacksAndOwnersOfFreedBlocks) {
  LogFolder log;
  log.Append(format::Code{1, "fit", "/work/train.py"},
             format::Frame{.id = 1, .code = 1, .position = 8},
             format::Stack{.id = 1, .python = 1, .model = "Net"}, Block{.id = 1, .stack = 1},
             format::Owner{.block = 1, .model = "Net", .name = "weight"}, Free{1, 1});
  const auto trace = log.Open();
  ASSERT_EQ(trace->FramesOf(1).size(), 1U);
  EXPECT_EQ(trace->FramesOf(1)[0].function, "fit");
  EXPECT_TRUE(trace->FramesOf(2).empty());
  EXPECT_EQ(trace->ModelOf(1), "Net");
  EXPECT_EQ(trace->OwnerOf(1)->name, "weight");
  EXPECT_EQ(trace->OwnerOf(2), nullptr);
}

TEST(SnapshotTrace, HasItsLiveBlocksAndNoEvents) {
  const auto trace = TraceOf(
      {.info = {.time = 9},
       .blocks = {{.id = 4, .address = 40, .time = 6}, {.id = 2, .address = 20, .time = 3}}});
  EXPECT_THAT(StoryOf(*trace), ElementsAre("block 20 at 3", "block 40 at 6"));
  EXPECT_EQ(trace->outline().events_begin, trace->outline().end_time);
}

}  // namespace
}  // namespace vramtrace::trace
