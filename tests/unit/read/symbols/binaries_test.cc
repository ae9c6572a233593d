#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>

#include "tests/unit/read/symbols/process_graph.h"
#include "tracker/read/symbols/elf_file.h"
#include "tracker/read/symbols/resolver.h"

namespace vramtrace::symbols {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

fs::path Sample(const std::string& build) { return fs::path(SAMPLE_FOLDER) / ("sample_" + build); }

uint64_t SymbolOf(const std::string& path, std::string_view name) {
  const auto file = ElfFile::Open(path);
  GElf_Shdr header;
  gelf_getshdr(file->Section(".symtab"), &header);
  Elf_Data* symbols = elf_getdata(file->Section(".symtab"), nullptr);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    if (elf_strptr(file->elf(), header.sh_link, symbol.st_name) == name) return symbol.st_value;
  }
  return 0;
}

// One frame at the sample's call site, and one edge from `store.weights`.
format::Snapshot SnapshotOf(const std::string& path, const std::string& unstripped) {
  format::Snapshot snapshot;
  snapshot.process.start_time =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  snapshot.modules = {ModuleOf(path)};
  snapshot.frames = {{.id = 1, .module = 1, .position = SymbolOf(unstripped, "call_site")}};
  snapshot.nodes = {{.kind = format::NodeKind::kGlobals, .module = 1},
                    {.kind = format::NodeKind::kBlock}};
  const auto store = static_cast<int64_t>(SymbolOf(unstripped, "_ZN8training5storeE"));
  snapshot.edges = {{.from = 0, .to = 1, .offset = store + 8}};
  return snapshot;
}

std::vector<std::string> Names(format::Snapshot& snapshot) {
  Resolver().Resolve(snapshot);
  std::vector<std::string> names;
  for (const format::Location& location : snapshot.locations) {
    for (const format::SourceLine& line : location.lines) {
      names.push_back(line.function + " " + line.file + ":" + std::to_string(line.line));
    }
  }
  for (const format::EdgeName& edge : snapshot.edge_names) names.push_back(edge.name);
  return names;
}

auto AreAllNames() {
  return ElementsAre("training::Step " SAMPLE_SOURCE ":10", "training::Fit " SAMPLE_SOURCE ":13",
                     "training::store.weights");
}

class Binaries : public testing::Test {
 protected:
  Binaries() { fs::create_directories(folder_); }
  ~Binaries() override { fs::remove_all(folder_); }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("symbols-" + std::to_string(getpid()));
  const fs::path full_ = Sample("dwarf5");
};

TEST_F(Binaries, EveryKindOfDwarfGivesTheSameNames) {
  for (const std::string build : {"dwarf5", "dwarf4", "no_aranges", "linked"}) {
    auto snapshot = SnapshotOf(Sample(build), build == "linked" ? full_ : Sample(build));
    EXPECT_THAT(Names(snapshot), AreAllNames()) << build;
    EXPECT_TRUE(snapshot.info.is_resolved);
    EXPECT_TRUE(snapshot.notes.empty());
  }
}

TEST_F(Binaries, SymbolsAloneNameFunctionsAndVariables) {
  auto snapshot = SnapshotOf(Sample("symbols_only"), full_);
  EXPECT_THAT(Names(snapshot), ElementsAre("training::Fit :0", "training::store"));
  EXPECT_EQ(snapshot.edge_names.at(0).ownership, format::Ownership::kUnknown);
}

TEST_F(Binaries, AStrippedOneGivesEmptyNames) {
  auto snapshot = SnapshotOf(Sample("stripped"), full_);
  EXPECT_THAT(Names(snapshot), ElementsAre(" :0"));
}

TEST_F(Binaries, TheOffsetTableHoldsNothing) {
  auto snapshot = SnapshotOf(Sample("stripped"), full_);
  GElf_Shdr header;
  gelf_getshdr(ElfFile::Open(full_)->Section(".got"), &header);
  snapshot.edges[0].offset = static_cast<int64_t>(header.sh_addr);
  Resolver().Resolve(snapshot);
  EXPECT_EQ(snapshot.edge_names.at(0).ownership, format::Ownership::kNone);
}

TEST_F(Binaries, ARebuiltOneGivesOneNoteAndNoNames) {
  const fs::path program = folder_ / "train";
  fs::copy_file(full_, program);
  auto snapshot = SnapshotOf(program, full_);
  Resolver resolver;
  resolver.Resolve(snapshot);
  ASSERT_FALSE(snapshot.locations.empty());
  fs::remove(program);
  fs::copy_file(Sample("dwarf4"), program);
  resolver.Resolve(snapshot);
  EXPECT_TRUE(snapshot.locations.empty());
  EXPECT_THAT(Names(snapshot), ElementsAre());
  ASSERT_EQ(snapshot.notes.size(), 1);
  EXPECT_THAT(snapshot.notes[0].text, HasSubstr(program.string() + " has changed since the run"));
}

TEST_F(Binaries, WithoutABuildIdTheSizeAndTimeDecide) {
  auto snapshot = SnapshotOf(full_, full_);
  snapshot.modules[0].build_id.clear();
  EXPECT_THAT(Names(snapshot), AreAllNames());
  ++snapshot.modules[0].file_time;
  EXPECT_THAT(Names(snapshot), ElementsAre());
}

TEST_F(Binaries, AMissingOneIsNotedButTheVdsoIsNot) {
  auto snapshot = SnapshotOf(folder_ / "gone", full_);
  snapshot.modules.push_back({.id = 2, .path = "linux-vdso.so.1"});
  EXPECT_THAT(Names(snapshot), ElementsAre());
  ASSERT_EQ(snapshot.notes.size(), 1);
  EXPECT_THAT(snapshot.notes[0].text, HasSubstr("/gone is missing"));
}

TEST_F(Binaries, DamagedOnesAreSurvived) {
  std::ifstream input(full_, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(input), {});
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes =
        whole.substr(0, trial % 10 == 0 ? 1 + random() % whole.size() : whole.size());
    for (int i = 0; i < 40; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    std::ofstream(folder_ / "damaged", std::ios::binary) << bytes;
    auto snapshot = SnapshotOf(folder_ / "damaged", full_);
    Resolver().Resolve(snapshot);
    EXPECT_EQ(snapshot.locations.size() + snapshot.notes.size(), 1);
  }
}

TEST_F(Binaries, NativeLinesAreQuoted) {
  auto snapshot = SnapshotOf(full_, full_);
  Resolver().Resolve(snapshot);
  ASSERT_EQ(snapshot.sources.size(), 2);
  EXPECT_EQ(snapshot.sources[1].text, "Step();  // Line 13.");
}

TEST_F(Binaries, ASourceThatIsNewerThanItsBinaryIsNotQuoted) {
  fs::copy_file(full_, folder_ / "old");
  fs::last_write_time(folder_ / "old", fs::last_write_time(SAMPLE_SOURCE) - std::chrono::hours(1));
  auto snapshot = SnapshotOf(folder_ / "old", full_);
  EXPECT_THAT(Names(snapshot), AreAllNames());
  EXPECT_TRUE(snapshot.sources.empty());
}

TEST_F(Binaries, OnlyTheUsersUnchangedPythonIsQuoted) {
  fs::create_directory(folder_ / "site-packages");
  format::Snapshot snapshot;
  for (const std::string file : {"train.py", "site-packages/torch.py", "edited.py"}) {
    std::ofstream(folder_ / file) << "def fit():\n    " << std::string(300, 'x') << "\n";
    const uint32_t id = snapshot.codes.size() + 1;
    snapshot.codes.push_back({id, "fit", folder_ / file});
    snapshot.frames.push_back({.id = id, .code = id, .position = 2});
  }
  fs::last_write_time(folder_ / "edited.py",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  snapshot.process.start_time = SnapshotOf(full_, full_).process.start_time;
  Resolver().Resolve(snapshot);
  ASSERT_EQ(snapshot.sources.size(), 1);
  EXPECT_EQ(snapshot.sources[0].file, folder_ / "train.py");
  EXPECT_EQ(snapshot.sources[0].text, std::string(200, 'x'));
}

}  // namespace
}  // namespace vramtrace::symbols
