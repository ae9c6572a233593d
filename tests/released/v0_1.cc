// <vramtrace/vramtrace.h> and <vramtrace/gtest.h> of release 0.1, in C++17.
#include <cuda.h>
#include <gmock/gmock.h>
#include <vramtrace/gtest.h>
#include <vramtrace/vramtrace.h>

#include <filesystem>
#include <sstream>

std::vector<void*> kept;

namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr uint64_t kSize = 2 << 20;

void Keep() {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc(reinterpret_cast<CUdeviceptr*>(&kept.emplace_back()), kSize);
}

TEST(Release01, FoldsAndTheirReport) {
  { const vramtrace::Fold unnamed; }
  for (int k = 0; k < 3; ++k) {
    const vramtrace::Fold fold("fold " + std::to_string(k));
    Keep();
    EXPECT_TRUE(vramtrace::Own("reply", kept.back()));
  }
  const vramtrace::Report report = vramtrace::Analyze();
  ASSERT_TRUE(report.ok()) << report.error();
  EXPECT_EQ(report.surviving_bytes(), 3 * kSize);
  EXPECT_EQ(report.growth_per_fold(), int64_t{kSize});
  const vramtrace::Finding& finding = report.findings().at(0);
  EXPECT_EQ(finding.verdict + " " + finding.device + " " + finding.owner, "retained cuda:0 reply");
  EXPECT_EQ(finding.bytes, 3 * kSize);
  EXPECT_EQ(finding.bytes_per_fold, int64_t{kSize});
  EXPECT_EQ(finding.holders.at(0), (std::vector<std::string>{"kept", "[*]"}));
  EXPECT_THAT(finding.site, HasSubstr("v0_1.cc:"));
  EXPECT_THAT(finding.fix, HasSubstr("kept"));
  EXPECT_THAT(report.json(), HasSubstr('"' + finding.id + '"'));
  std::ostringstream text;
  text << report;
  EXPECT_EQ(text.str(), report.text());
}

TEST(Release01, SnapshotsAndReclaiming) {
  EXPECT_TRUE(std::filesystem::exists(vramtrace::Snapshot()));
  EXPECT_TRUE(std::filesystem::exists(vramtrace::Snapshot("named")));
  EXPECT_EQ(vramtrace::Reclaim(), 0U);
}

TEST(Release01, Matchers) {
  EXPECT_THAT(vramtrace::Measure([] { return 1; }), vramtrace::LeaksNothing());
  const vramtrace::Report report = vramtrace::Measure(Keep);
  EXPECT_THAT(report, vramtrace::LeaksAtMost(kSize));
  EXPECT_THAT(report, Not(vramtrace::LeaksAtMost(kSize - 1)));
}

}  // namespace
