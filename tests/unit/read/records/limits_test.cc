// Files that are cut short, or whose checksums are right and whose contents cannot be.
#include "tracker/read/records/limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <functional>

#include "tracker/read/records/cut.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/records/replay.h"

namespace vramtrace::format {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

template <class... Records>
std::string Chunk(const Records&... records) {
  std::string payload;
  (Encode(records, payload), ...);
  std::string chunk;
  AppendChunk(payload, chunk);
  return chunk;
}

class Limits : public ::testing::Test {
 protected:
  void TearDown() override { unlink(path_.c_str()); }

  absl::StatusOr<FileEnd> ReadLog(const std::string& bytes) {
    std::ofstream(path_) << bytes;
    state_ = {};
    return ReadRecords(path_, FileKind::kLog, std::bind_front(&LogState::Apply, &state_));
  }
  absl::StatusOr<Snapshot> Reread(const Snapshot& snapshot) {
    WriteSnapshot(snapshot, path_);
    return ReadSnapshot(path_);
  }
  void ExpectRefusal(const absl::Status& status, const std::string& cause) {
    EXPECT_THAT(std::string(status.message()), AllOf(StartsWith(path_), HasSubstr(cause)));
  }

  const std::string path_ = ::testing::TempDir() + "limits-" + std::to_string(getpid()) + ".vrt";
  const std::string start_ = EncodeHeader(FileKind::kLog) + Chunk(Process{.pid = 7});
  LogState state_;
};

TEST_F(Limits, ALogThatIsCutAnywhereYieldsItsWholeRecords) {
  std::string one;
  Encode(Block{.id = 1, .size = 9}, one);
  const std::string whole = start_ + Chunk(Block{.id = 1, .size = 9}, Block{.id = 2, .size = 9},
                                           Block{.id = 3, .size = 9}, End{1});
  const size_t first = start_.size() + sizeof(ChunkHeader);
  for (size_t size = start_.size() + 1; size < first + 3 * one.size() + 3; ++size) {
    const absl::StatusOr<FileEnd> ended = ReadLog(whole.substr(0, size));
    ASSERT_TRUE(ended.ok() && *ended == FileEnd::kCut) << size << ended.status();
    EXPECT_EQ(state_.LiveBlocks().size(), (size - std::min(size, first)) / one.size());
  }
  ExpectRefusal(ReadLog(whole.substr(0, sizeof(FileHeader) + 10)).status(), "cut short");
}

TEST_F(Limits, AChunkWhoseSizeIsDamagedIsNotTakenForACut) {
  std::string file = start_ + Chunk(Block{.id = 1}) + Chunk(End{1});
  file[start_.size() + 2] = 0x70;
  ExpectRefusal(ReadLog(file).status(), "damaged");
}

TEST_F(Limits, ASnapshotThatIsCutInItsGraphYieldsItsBlocksAndNoHolders) {
  Snapshot snapshot{.blocks = {{.id = 1, .size = 512}}};
  snapshot.nodes.resize(100, {.type = "Net"});
  ASSERT_TRUE(Reread(snapshot).ok());
  ASSERT_EQ(truncate(path_.c_str(), 500), 0);
  EXPECT_TRUE(IsCutShort(ReadSnapshot(path_).status()));
  const absl::StatusOr<Snapshot> part = SalvageSnapshot(path_);
  ASSERT_TRUE(part.ok()) << part.status();
  EXPECT_EQ(part->blocks.at(0).size, 512U);
  EXPECT_TRUE(part->nodes.empty());

  ASSERT_EQ(truncate(path_.c_str(), 60), 0);
  ExpectRefusal(SalvageSnapshot(path_).status(), "cut short");
}

TEST_F(Limits, BlocksThatWouldOverflowASumAreRefused) {
  Snapshot snapshot{.blocks = {{.id = 1, .size = kMaxBlockBytes + 1}}};
  ExpectRefusal(Reread(snapshot).status(), "a block takes over 256 TiB");
  ExpectRefusal(ReadLog(start_ + Chunk(snapshot.blocks[0])).status(), "oversized");

  snapshot.blocks.clear();
  std::string log = start_;
  for (uint64_t id = 1; id <= 257; ++id)
    log += Chunk(snapshot.blocks.emplace_back(Block{.id = id, .size = kMaxBlockBytes}));
  ExpectRefusal(Reread(snapshot).status(), "its blocks take over 64 PiB");
  ExpectRefusal(ReadLog(log).status(), "oversized");
}

TEST_F(Limits, AStackMayBeSoDeepAndNoDeeper) {
  Snapshot snapshot;
  std::string log = start_;
  const auto deepen = [&] {
    const auto caller = static_cast<uint32_t>(snapshot.frames.size());
    log += Chunk(snapshot.frames.emplace_back(Frame{.id = caller + 1, .caller = caller}));
  };
  while (snapshot.frames.size() < kMaxFrames) deepen();
  EXPECT_TRUE(Reread(snapshot).ok());
  EXPECT_TRUE(ReadLog(log).ok());
  deepen();
  ExpectRefusal(Reread(snapshot).status(), "a stack has over 4096 frames");
  ExpectRefusal(ReadLog(log).status(), "oversized");
}

TEST_F(Limits, AFigureThatNoDriverMeantIsUnknown) {
  const Card card{.total = 1 << 30, .free = INT64_MIN, .neighbours = {{1, UINT64_MAX}, {2, 5}}};
  const absl::StatusOr<Snapshot> read = Reread({.cards = {card}});
  ASSERT_TRUE(read.ok() && ReadLog(start_ + Chunk(card)).ok());
  for (const Card& tamed : {read->cards.at(0), state_.cards().at(0)}) {
    EXPECT_EQ(std::tuple(tamed.total, tamed.free), std::tuple(1 << 30, -1));
    EXPECT_EQ(std::tuple(tamed.neighbours[0].bytes, tamed.neighbours[1].bytes), std::tuple(0, 5));
  }
}

TEST_F(Limits, FailuresAreNumberedFromOne) {
  EXPECT_TRUE(ReadLog(start_ + Chunk(Oom{.id = 1})).ok());
  ExpectRefusal(ReadLog(start_ + Chunk(Oom{.id = 0})).status(), "malformed");
  ExpectRefusal(ReadLogSummary(path_).status(), "malformed");
}

struct HollowNode {
  VRAMTRACE_RECORD(Node::kTag, )
};

TEST_F(Limits, RecordsThatWouldSwellInMemoryAreRefused) {
  std::ofstream(path_) << EncodeHeader(FileKind::kSnapshot) << Chunk(HollowNode(), End());
  ExpectRefusal(ReadSnapshot(path_).status(), "malformed");
  const Fold fold{.id = 1, .usage = std::vector<Usage>(100'000)};
  ExpectRefusal(ReadLog(start_ + Chunk(fold)).status(), "oversized");
}

}  // namespace
}  // namespace vramtrace::format
