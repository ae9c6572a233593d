// What the shim's SliceLog writes, the command reads: whole, cut short or damaged.
#include "tracker/shim/timing/slice_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "tracker/analysis/pipeline/timing.h"
#include "tracker/analysis/timing/timing.h"
#include "tracker/report/text/notes.h"

namespace vramtrace::timing {
namespace {

using format::Doing;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class JournalFile : public testing::Test {
 protected:
  JournalFile() {
    std::filesystem::create_directories(folder_);
    journal_.Open(folder_);
  }
  ~JournalFile() override { std::filesystem::remove_all(folder_); }

  void AddTenths(int count, Doing doing, uint32_t stack = 0) {
    constexpr uint64_t kTenth = 100 * kMillisecond;
    for (int i = 0; i < count; ++i, now_ += kTenth) {
      journal_.Add({.begin = now_,
                    .end = now_ + kTenth,
                    .is_cut = i == 0,
                    .time = kTenth,
                    .tallies = {{doing, stack, kTenth}}});
    }
  }

  analysis::ProcessResult Read(std::vector<format::Fold> folds = {}) const {
    analysis::ProcessResult process;
    process.process.pid = getpid();
    process.folder = folder_;
    process.folds = std::move(folds);
    run::Loader loader;
    analysis::AddTiming(loader, process);
    return process;
  }

  std::string Bytes() const {
    std::ifstream file(path_, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  analysis::ProcessResult ReadAs(const std::string& bytes) const {
    std::ofstream(path_, std::ios::binary) << bytes;
    return Read({{.id = 1, .end_time = 300'000, .end_block = 1}});
  }

  const std::string folder_ = testing::TempDir() + "vramtrace-timing-" + std::to_string(getpid());
  const std::string path_ = folder_ + "/" + format::kTimingFile;
  SliceLog journal_;
  uint64_t now_ = 0;
};

TEST_F(JournalFile, StaysSmallOverHoursAndKeepsFoldsApart) {
  constexpr uint64_t kHour = 3'600'000'000;
  AddTenths(36'000, Doing::kLoading);
  AddTenths(36'000, Doing::kComputing);
  journal_.Close();
  EXPECT_LT(Bytes().size(), 512 << 10);
  const analysis::ProcessResult process =
      Read({{.id = 1, .end_time = kHour, .end_block = 1},
            {.id = 2, .begin_time = kHour, .end_time = 2 * kHour, .end_block = 1}});
  ASSERT_TRUE(process.timing);
  EXPECT_LE(process.timing->timeline.size(), SliceLog::kMostSlices);
  EXPECT_EQ(process.timing->folds.at(1).wall_seconds, 3600);
  EXPECT_DOUBLE_EQ(process.timing->folds.at(1).thread[analysis::kInputLimit], 1);
  EXPECT_EQ(process.timing->folds.at(2).thread[analysis::kInputLimit], 0);
}

TEST_F(JournalFile, CanBeReadAsItIsWritten) {
  AddTenths(5, Doing::kLoading);
  EXPECT_EQ(Read().timing->overall.wall_seconds, 0.5);
  AddTenths(5, Doing::kLoading);
  EXPECT_EQ(Read().timing->overall.wall_seconds, 1);
}

TEST_F(JournalFile, IsWrittenAnewIfItIsTruncated) {
  AddTenths(5, Doing::kLoading);
  ASSERT_EQ(truncate(path_.c_str(), 0), 0);
  AddTenths(5, Doing::kLoading);
  EXPECT_EQ(Read().timing->overall.wall_seconds, 1);
}

TEST_F(JournalFile, CutAnywhereGivesWhatIsLeftOrANote) {
  AddTenths(3, Doing::kLoading);
  journal_.Close();
  const std::string whole = Bytes();
  for (size_t size = 0; size < whole.size(); ++size) {
    const analysis::ProcessResult process = ReadAs(whole.substr(0, size));
    if (process.timing) {
      EXPECT_LE(process.timing->overall.wall_seconds, 0.3) << size;
    } else {
      EXPECT_FALSE(process.notes.empty()) << size;
    }
    EXPECT_THAT(report::NoteTexts(process.notes), Each(HasSubstr(path_))) << size;
    EXPECT_FALSE(analysis::HasCutFile(process.notes)) << "the findings are not in doubt";
  }
}

TEST_F(JournalFile, AFoldWhoseEndIsMissingIsInDoubt) {
  AddTenths(10, Doing::kLoading);
  const analysis::ProcessResult process = Read({{.id = 1, .end_time = 5'000'000, .end_block = 1}});
  EXPECT_EQ(process.timing->folds.at(1).confidence, analysis::Confidence::kWeak);
  EXPECT_THAT(process.timing->overall.remarks, ElementsAre(HasSubstr("stops early")));
}

TEST_F(JournalFile, AChangedByteNeverChangesAFigure) {
  AddTenths(3, Doing::kLoading);
  journal_.Close();
  const std::string whole = Bytes();
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] ^= 0x40;
    const analysis::ProcessResult process = ReadAs(bytes);
    if (process.timing) {
      EXPECT_EQ(process.timing->overall.wall_seconds, 0.3) << at;
    } else {
      EXPECT_THAT(report::NoteTexts(process.notes), ElementsAre(HasSubstr(path_))) << at;
    }
  }
}

TEST_F(JournalFile, AStackThatIsNotThereIsDamage) {
  AddTenths(1, Doing::kLoading, 7);
  EXPECT_THAT(report::NoteTexts(Read().notes), ElementsAre(HasSubstr("damaged")));
}

}  // namespace
}  // namespace vramtrace::timing
