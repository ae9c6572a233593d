#include "tracker/read/records/migrate.h"

#include <gtest/gtest.h>

namespace vramtrace::format {
namespace {

SnapshotInfo Migrated(const SnapshotInfo& info) {
  Snapshot snapshot{.info = info};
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

}  // namespace
}  // namespace vramtrace::format
