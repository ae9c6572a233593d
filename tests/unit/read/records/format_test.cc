#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "tracker/read/records/cut.h"
#include "tracker/read/records/open_log.h"
#include "tracker/read/records/reader.h"
#include "tracker/shim/recorder/event_log.h"

namespace vramtrace::format {
namespace {

using ::testing::HasSubstr;

class Files : public ::testing::Test {
 protected:
  void TearDown() override {
    unlink(path_.c_str());
    unlink(WindowOf(path_).c_str());
  }

  std::string Contents() const {
    return (std::ostringstream() << std::ifstream(path_).rdbuf()).str();
  }
  void Write(const std::string& bytes) const { std::ofstream(path_) << bytes; }
  std::string Error() const { return std::string(ReadSnapshot(path_).status().message()); }

  const std::string path_ = ::testing::TempDir() + "format-" + std::to_string(getpid()) + ".vrt";
};

Snapshot Sample() {
  Snapshot snapshot{.process = {.pid = 7, .rank = -1, .host = "höst"}};
  snapshot.folds = {{.id = 1, .name = "fold 0", .usage = {{kCpu, 5, 9}}}};
  snapshot.blocks = {{.id = 1, .address = UINT64_MAX, .size = 512, .device = kPinned}};
  snapshot.nodes = {{.kind = NodeKind::kBlock, .id = 1}, {.kind = NodeKind::kNativeFrame}};
  snapshot.edges = {{.from = 1, .to = 0, .offset = -40}};
  return snapshot;
}

TEST(Checksum, IsCrc32c) {
  EXPECT_EQ(Checksum("123456789"), 0xe3069283);
  EXPECT_EQ(Checksum("456789", Checksum("123")), 0xe3069283);
}

TEST_F(Files, ASnapshotComesBackAsItWas) {
  ASSERT_EQ(WriteSnapshot(Sample(), path_), 0);
  const absl::StatusOr<Snapshot> read = ReadSnapshot(path_);
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_EQ(read->process.Fields(), Sample().process.Fields());
  EXPECT_EQ(read->blocks.at(0).Fields(), Sample().blocks[0].Fields());
  EXPECT_EQ(read->edges.at(0).offset, -40);
  EXPECT_EQ(read->folds.at(0).usage.at(0).peak, 9U);
}

TEST_F(Files, EveryCutIsNoticed) {
  WriteSnapshot(Sample(), path_);
  const std::string whole = Contents();
  for (size_t size = 1; size + 7 < whole.size(); ++size) {  // The last may be padding.
    Write(whole.substr(0, size));
    ASSERT_THAT(Error(), HasSubstr(path_ + ": the file is cut short")) << size;
  }
}

TEST_F(Files, EveryChangedByteIsNoticed) {
  WriteSnapshot(Sample(), path_);
  const std::string whole = Contents();
  for (size_t at = 0; at + 8 < whole.size(); ++at) {  // The last may be padding.
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    Write(damaged);
    ASSERT_THAT(Error(), HasSubstr(path_)) << at;
  }
}

TEST_F(Files, AReferenceToNothingIsRefused) {
  Snapshot snapshot = Sample();
  snapshot.frames = {{.id = 1, .caller = 1}};
  WriteSnapshot(snapshot, path_);
  EXPECT_THAT(Error(), HasSubstr("frame record refers to nothing"));
}

struct LaterFree {
  uint64_t block = 3;
  uint64_t time = 4;
  std::string addition = "new";
  VRAMTRACE_RECORD(Free::kTag, block, time, addition)
};

TEST(Records, MayGainFieldsAtTheirEnd) {
  std::string later;
  Encode(LaterFree(), later);
  std::string_view bytes = later;
  Free free;
  ASSERT_TRUE(Decode(bytes, free));
  EXPECT_EQ(free.time, 4U);

  std::string earlier;
  Encode(Free{5, 6}, earlier);
  bytes = earlier;
  LaterFree read;
  ASSERT_TRUE(Decode(bytes, read));
  EXPECT_EQ(read.Fields(), std::tuple(5U, 6U, "new"));
}

TEST_F(Files, TheLogOfAKilledProcessHasEveryRecord) {
  constexpr uint64_t kEvents = 300'000;  // Several windows.
  if (fork() == 0) {
    std::string first;
    Encode(Process{.pid = 7}, first);
    recorder::EventLog log(path_, first, 1 << 30);
    for (uint64_t id = 0; id < kEvents; ++id) log.Append(Free{id, id});
    log.Append(Note{std::string(100'000, 'x')});
    std::raise(SIGKILL);
  }
  wait(nullptr);
  uint64_t next = 0;
  const absl::StatusOr<FileEnd> ended =
      ReadRecords(path_, FileKind::kLog, [&](uint8_t tag, std::string_view body) {
        Free free;
        return tag != Free::kTag || (DecodeBody(body, free) && free.block == next++);
      });
  ASSERT_TRUE(ended.ok()) << ended.status();
  EXPECT_EQ(*ended, FileEnd::kOpen);
  EXPECT_EQ(next, kEvents);
  EXPECT_EQ(ReadLogSummary(path_)->notes.at(0).text.size(), 100'000U);
}

// Counts the Free records that it is given, which must be numbered from 0.
RecordVisitor Counting(uint64_t& count) {
  return [&count](uint8_t tag, std::string_view body) {
    Free free;
    return tag != Free::kTag || (DecodeBody(body, free) && free.block == count++);
  };
}

TEST_F(Files, ARecordThatAKillLeftUncommittedIsNoDamage) {
  for (const size_t length : {5, 20, 5000}) {
    std::string committed;
    std::string uncommitted;
    Encode(Free{0, 1}, committed);
    Encode(Note{std::string(length, 'x')}, uncommitted);
    std::string file = EncodeHeader(FileKind::kLog);
    AppendChunk(committed, file);
    file.resize(file.size() - Padded(committed.size()) + committed.size());
    file += uncommitted;
    file.resize(64 << 10);
    Write(file);
    uint64_t count = 0;
    EXPECT_EQ(ReadRecords(path_, FileKind::kLog, Counting(count)).status(), absl::OkStatus());
    EXPECT_EQ(count, 1U);
    count = 0;
    EXPECT_EQ(LogTail(path_).Advance(Counting(count)), absl::OkStatus());

    file[10'000] = 1;  // More follows it, so it was once a chunk.
    Write(file);
    count = 0;
    EXPECT_FALSE(ReadRecords(path_, FileKind::kLog, Counting(count)).ok());
  }
}

TEST_F(Files, ALogCanBeReadWhileItIsWritten) {
  constexpr uint64_t kEvents = 2'000'000;
  std::string first;
  Encode(Process{.pid = 7}, first);
  recorder::EventLog log(path_, first, 1 << 30);
  const std::jthread writer([&] {
    for (uint64_t id = 0; id < kEvents; ++id) log.Append(Free{id, id});
  });
  LogTail tail(path_);
  for (uint64_t count = 0; count < kEvents;) {
    ASSERT_EQ(tail.Advance(Counting(count)), absl::OkStatus());
    uint64_t whole = 0;
    ASSERT_EQ(ReadRecords(path_, FileKind::kLog, Counting(whole)).status(), absl::OkStatus());
    ASSERT_GE(whole, count);
  }
}

class KilledLog : public Files {
 protected:
  static constexpr uint64_t kEvents = 20'000;  // Some in the file, and some in the window.

  void SetUp() override {
    if (fork() == 0) {
      std::string first;
      Encode(Process{.pid = 7}, first);
      recorder::EventLog log(path_, first, 1 << 30);
      for (uint64_t id = 0; id < kEvents; ++id) log.Append(Free{id, id});
      std::raise(SIGKILL);
    }
    wait(nullptr);
  }

  uint64_t Events() const {
    uint64_t count = 0;
    EXPECT_EQ(ReadRecords(path_, FileKind::kLog, Counting(count)).status(), absl::OkStatus());
    return count;
  }
  bool IsCut() const { return ReadLogSummary(path_).value().end == FileEnd::kCut; }
  std::string Window() const {
    return (std::ostringstream() << std::ifstream(WindowOf(path_)).rdbuf()).str();
  }
};

TEST_F(KilledLog, IsWholeByItselfOnceSealed) {
  ASSERT_TRUE(SealLog(path_));
  EXPECT_FALSE(std::filesystem::exists(WindowOf(path_)));
  EXPECT_TRUE(Contents().starts_with(EncodeHeader(FileKind::kLog, 1)));
  EXPECT_EQ(Events(), kEvents);
  EXPECT_FALSE(IsCut());
}

TEST_F(KilledLog, HasEachRecordOnceWhereverTheKillCutAnAppendShort) {
  const std::string before = Contents();
  const std::string window = Window();
  ASSERT_TRUE(SealLog(path_));
  const std::string added = Contents().substr(before.size());
  for (const size_t size : {size_t{3}, size_t{8}, added.size() / 2, added.size() - 8}) {
    Write(before + added.substr(0, size));
    ASSERT_EQ(WriteWholeFile(window, WindowOf(path_)), 0);
    EXPECT_EQ(Events(), kEvents) << size;
    ASSERT_TRUE(SealLog(path_));
    EXPECT_EQ(Events(), kEvents) << size;
  }
}

TEST_F(KilledLog, IsCutShortIfItsWindowIsDamagedOrMissing) {
  std::string window = Window();
  window[sizeof(WindowHeader) + 5] ^= 1;
  ASSERT_EQ(WriteWholeFile(window, WindowOf(path_)), 0);
  EXPECT_TRUE(IsCut());
  EXPECT_FALSE(SealLog(path_));
  unlink(WindowOf(path_).c_str());
  EXPECT_TRUE(IsCut());
  EXPECT_LT(Events(), kEvents);
  uint64_t count = 0;
  EXPECT_TRUE(IsCutShort(LogTail(path_).Advance(Counting(count))));
}

TEST_F(KilledLog, IsNotJoinedToItsWindowAcrossAGap) {
  std::string start = EncodeHeader(FileKind::kLog);
  std::string first;
  Encode(Process{.pid = 7}, first);
  AppendChunk(first, start);
  ASSERT_EQ(truncate(path_.c_str(), std::ssize(start)), 0);
  EXPECT_FALSE(SealLog(path_));
  EXPECT_EQ(Events(), 0U);
  EXPECT_TRUE(IsCut());
}

}  // namespace
}  // namespace vramtrace::format
