#include "tracker/read/records/migrate.h"

#include <gtest/gtest.h>

namespace vramtrace::format {
namespace {

SnapshotInfo Migrated(const SnapshotInfo& info) {
  Snapshot snapshot;
  snapshot.info = info;
  Migrate(snapshot);
  return snapshot.info;
}

TEST(Migrate, TheReleasesWordsBecomeFields) {
  EXPECT_EQ(Migrated({.name = "exit"}).occasion, Occasion::kExit);
  EXPECT_EQ(Migrated({.name = "exit", .fold = 1}).occasion, Occasion::kMarkedFold);
  EXPECT_EQ(Migrated({.native_gap = "the search for holders was stopped before its end"}).omission,
            GraphOmission::kUnfinished);
  EXPECT_EQ(Migrated({.native_gap = "tcmalloc is preloaded"}).omission, GraphOmission::kNone);
  EXPECT_TRUE(Migrated({.python_gap = "Python 3.9 is not supported: CPython 3.10 to 3.14 are"})
                  .is_python_unsupported);
}

TEST(Migrate, ANewerFilesWordsMeanNothing) {
  EXPECT_EQ(Migrated({.name = "exit", .occasion = Occasion::kRequest}).occasion,
            Occasion::kRequest);
}

TEST(Migrate, AnOlderSnapshotLosesTheKeysThatAreData) {
  Snapshot snapshot;
  for (const char* name : {"['ann@example.com']", ".ann@example.com", "['loss']", ".loss", "[7]"})
    snapshot.edges.push_back({.name = name});
  snapshot.owners = {{.name = "heads.ann@example_com.weight"}, {.name = "0.1.2.3"}, {}};
  snapshot.stacks = {{.layer = "heads.12345678"}};
  Migrate(snapshot);

  std::string names;
  for (const Edge& edge : snapshot.edges) names += edge.name + " ";
  for (const Owner& owner : snapshot.owners) names += owner.name + " ";
  EXPECT_EQ(names, "[*] [*] ['loss'] .loss [7] heads.*.weight 0.1.2.3  ");
  EXPECT_EQ(snapshot.stacks[0].layer, "heads.*");
}

}  // namespace
}  // namespace vramtrace::format
