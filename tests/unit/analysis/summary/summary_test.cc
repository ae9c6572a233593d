#include "tracker/analysis/summary/summary.h"

#include <gtest/gtest.h>

namespace vramtrace::analysis {
namespace {

constexpr uint64_t kMiB = 1 << 20;

Finding Retained(const char* id, format::Device device, uint64_t bytes) {
  return {.id = id, .verdict = Verdict::kRetained, .device = device, .bytes = bytes};
}

std::string IdsOf(const std::vector<RankedFinding>& findings) {
  std::string ids;
  for (const RankedFinding& one : findings) ids += one.finding->id + " ";
  return ids;
}

TEST(Summary, PutsWhatGrowsByStepFirstHoweverSmall) {
  ProcessResult process{.devices = {{.device = 0}}};
  process.findings = {Retained("model", 0, 900 * kMiB), Retained("scalar", 0, 4096),
                      Retained("losses", 0, 2048)};
  process.findings[2].bytes_per_step = 512;
  const Summary summary = Summarize(process);
  EXPECT_EQ(IdsOf(summary.findings), "losses model scalar ");
  EXPECT_EQ(summary.findings[0].prominence, Prominence::kLeading);
  EXPECT_EQ(summary.findings[2].prominence, Prominence::kSmall);
}

TEST(Summary, LeavesAWorkspaceAndAFewCpuTensorsInTheBackground) {
  ProcessResult process{.devices = {{.device = 0}, {.device = format::kCpu}}};
  process.findings = {Retained("cublas", 0, 32 * kMiB), Retained("leak", 0, 8 * kMiB),
                      Retained("labels", format::kCpu, 4096)};
  process.findings[0].verdict = Verdict::kLibrary;
  process.findings[0].rule = "library";
  const Summary summary = Summarize(process);
  EXPECT_EQ(IdsOf(ByProminence(summary)), "leak cublas labels ");
  EXPECT_EQ(summary.devices[0].kept, 8 * kMiB);
  EXPECT_TRUE(summary.devices[1].is_minor);
}

TEST(Summary, LeadsWithAFailureUnlessTheProgramWentOnToOtherFolds) {
  ProcessResult process{.folds = {{.begin_time = 20}}, .ooms = {{.record = {.time = 10}}}};
  EXPECT_NE(Summarize(process).leading_oom, nullptr);
  process.ooms[0].was_survived = true;
  EXPECT_EQ(Summarize(process).leading_oom, nullptr);
}

}  // namespace
}  // namespace vramtrace::analysis
