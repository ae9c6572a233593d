#include "tracker/analysis/gate/gate.h"

#include <gtest/gtest.h>

#include <random>

#include "tracker/analysis/gate/pattern.h"
#include "tracker/report/text/gaps.h"

namespace vramtrace::gate {
namespace {

using analysis::Finding;
using analysis::ProcessResult;
using analysis::Reference;
using analysis::StepSource;
using analysis::Verdict;

constexpr int64_t kMiB = 1 << 20;

Finding Leak(std::string id, Verdict verdict, int64_t mib, std::optional<int64_t> growth,
             format::Device device = 0) {
  return {.id = std::move(id),
          .verdict = verdict,
          .device = device,
          .bytes = static_cast<uint64_t>(mib * kMiB),
          .bytes_per_fold = growth ? std::optional(*growth * kMiB) : std::nullopt};
}

analysis::Result RunOf(size_t folds, std::vector<Finding> findings) {
  return {{{.folds = std::vector<format::Fold>(folds), .findings = std::move(findings)}}};
}

Outcome Against(const analysis::Result& before, const analysis::Result& now) {
  return Judge(now, {.baseline = BaselineOf(before)}).outcome;
}

TEST(Gate, SmallFindingsAddUpAndTheLimitItselfPasses) {
  const auto run = RunOf(
      3, {Leak("a", Verdict::kRetained, 3, 1), Leak("b", Verdict::kCollectable, 3, 1, format::kCpu),
          Leak("c", Verdict::kLibrary, 3, 1), Leak("d", Verdict::kUnknown, 3, 1)});
  EXPECT_EQ(Judge(run, {.limit = 12 * kMiB}).outcome, Outcome::kPassed);
  EXPECT_EQ(Judge(run, {.limit = 12 * kMiB - 1}).outcome, Outcome::kFailed);
}

TEST(Gate, WhatIsKeptOnceCountsOnlyIfItHasLeaked) {
  EXPECT_EQ(Judge(RunOf(3, {Leak("a", Verdict::kRetained, 99, 0)}), {}).outcome, Outcome::kPassed);
  EXPECT_EQ(Judge(RunOf(3, {Leak("a", Verdict::kLeaked, 2, 0)}), {}).outcome, Outcome::kFailed);
}

TEST(Gate, EachProcessHasTheWholeLimit) {
  analysis::Result run = RunOf(3, {Leak("a", Verdict::kRetained, 3, 1)});
  run.processes.push_back(ProcessResult(run.processes[0]));
  const Judgement judgement = Judge(run, {.limit = 3 * kMiB});
  EXPECT_EQ(judgement.outcome, Outcome::kPassed);
  EXPECT_EQ(judgement.entries.at(0).processes, 2U);
}

TEST(Gate, UnknownHoldersWithNoFoldsAreNoPass) {
  analysis::Result run = RunOf(1, {Leak("a", Verdict::kUnknown, 2, std::nullopt)});
  run.processes[0].folds[0].is_whole_run = true;
  EXPECT_EQ(Judge(run, {}).outcome, Outcome::kIncomplete);
  run.processes[0].findings[0].verdict = Verdict::kRetained;
  EXPECT_EQ(Judge(run, {}).outcome, Outcome::kPassed);
}

TEST(Gate, TotalsThatHaveDriftedByMoreThanTheLimitAreNoPass) {
  analysis::Result run = RunOf(3, {});
  run.processes[0].notes = {analysis::note::Drift{0, 9 * kMiB, 9 * kMiB + 512}};
  EXPECT_EQ(Judge(run, {}).outcome, Outcome::kPassed);
  run.processes[0].notes = {analysis::note::Drift{0, 9 * kMiB, 11 * kMiB}};
  EXPECT_EQ(Judge(run, {}).outcome, Outcome::kIncomplete);
}

TEST(Gate, AProcessThatCeasedToBeTrackedIsNoPass) {
  analysis::Result run = RunOf(3, {});
  run.processes[0].is_complete = false;
  run.processes[0].ending = {.state = run::ProcessState::kStopped};
  EXPECT_EQ(report::GapTexts(Judge(run, {}).gaps),
            std::vector<std::string>{"Process 0 was not tracked to its end."});
}

TEST(Baseline, AnImprovementMakesNoRoomForANewLeak) {
  const auto before = RunOf(3, {Leak("old", Verdict::kRetained, 300, 100)});
  const Finding better = Leak("old", Verdict::kRetained, 3, 1);
  EXPECT_EQ(Against(before, RunOf(3, {better})), Outcome::kPassed);
  EXPECT_EQ(Against(before, RunOf(3, {better, Leak("new", Verdict::kRetained, 6, 2)})),
            Outcome::kFailed);
}

// Release 0.1.0 gave what shrank a negative growth.
TEST(Baseline, WhatAlwaysShrankHidesNothing) {
  std::vector findings = {Leak("queue", Verdict::kRetained, 8, -8),
                          Leak("done", Verdict::kRetained, 24, 8)};
  const auto before = RunOf(3, findings);
  findings.push_back(Leak("new", Verdict::kRetained, 6, 2));
  EXPECT_EQ(Against(before, RunOf(3, findings)), Outcome::kFailed);
}

TEST(Baseline, MoreFoldsOfTheSameLeakAreNotLarger) {
  const auto before = RunOf(3, {Leak("a", Verdict::kLeaked, 30, 10)});
  EXPECT_EQ(Against(before, RunOf(9, {Leak("a", Verdict::kLeaked, 90, 10)})), Outcome::kPassed);
  EXPECT_EQ(Against(before, RunOf(9, {Leak("a", Verdict::kLeaked, 92, 10)})), Outcome::kFailed);
  EXPECT_EQ(Against(before, RunOf(2, {Leak("a", Verdict::kLeaked, 24, 12)})), Outcome::kFailed);
}

TEST(Baseline, AnyRunPassesAgainstItself) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    analysis::Result run;
    for (int process = 0; process < 3; ++process) {
      std::vector<Finding> findings;
      findings.reserve(4);
      for (int i = 0; i < 4; ++i) {
        findings.push_back(Leak(std::to_string(random() % 5), static_cast<Verdict>(random() % 5),
                                random() % 50, static_cast<int64_t>(random() % 20) - 5));
      }
      run.processes.push_back(RunOf(1 + random() % 9, findings).processes[0]);
    }
    ASSERT_EQ(Judge(run, {.limit = 0, .baseline = BaselineOf(run)}).outcome, Outcome::kPassed);
  }
}

TEST(Gate, APeakOverItsLimitFailsWithNoLeak) {
  analysis::Result run = RunOf(3, {});
  run.processes[0].devices = {{.peak = 8 * kMiB}};
  EXPECT_EQ(Judge(run, {.max_peak = 8 * kMiB}).outcome, Outcome::kPassed);
  EXPECT_EQ(Judge(run, {.max_peak = 8 * kMiB - 1}).outcome, Outcome::kFailed);
}

TEST(Baseline, ALongerRunOfAKnownLeakByStepPassesAndAFasterOneFails) {
  const auto run = [](int64_t mib, int64_t bytes_per_step) {
    Finding finding = Leak("a", Verdict::kRetained, mib, std::nullopt);
    finding.bytes_per_step = bytes_per_step;
    return RunOf(1, {finding});
  };
  EXPECT_EQ(Against(run(10, 4096), run(90, 4096)), Outcome::kPassed);
  EXPECT_EQ(Against(run(10, 4096), run(20, 8192)), Outcome::kFailed);
}

TEST(Suppressions, ASiteAcceptsOnlyTheBytesMadeThere) {
  Finding finding = Leak("a", Verdict::kRetained, 8, 2);
  for (const auto& [line, mib] : {std::pair(3U, 6), {4U, 2}}) {
    finding.origins.emplace_back().bytes = mib * kMiB;
    finding.origins.back().stack.push_back({.file = "train.py", .line = line, .is_user = true});
  }
  const auto counted = [&](const char* lines) {
    return Judge(RunOf(4, {finding}), {.suppressions = ParseSuppressions(lines, "f").value()})
        .bytes;
  };
  EXPECT_EQ(counted("site:train.py:3"), 2 * kMiB);
  EXPECT_EQ(counted("site:train.py:3\nstack:train.py:4"), 0);
}

TEST(Patterns, MatchWholeWords) {
  for (const auto& [text, pattern] : {std::pair("__main__.losses[*]", "losses"),
                                      {"ResNet", "*Net"},
                                      {"/src/train.py:8", "train.py:8"},
                                      {"/src/train.py:8", "src/*.py"},
                                      {"cache['a']", "cache['a']"},
                                      {"modèle", "mod?le"}})
    EXPECT_TRUE(HasPattern(text, pattern)) << text << " " << pattern;
  for (const auto& [text, pattern] : {std::pair("ResNet", "Net"),
                                      {"fold_losses", "losses"},
                                      {"train.py:81", "train.py:8"},
                                      {"cachea", "cache[abc]"},
                                      {"modèle", "mod??le"},
                                      {"modèle", "le"},
                                      {"", "?"}})
    EXPECT_FALSE(HasPattern(text, pattern)) << text << " " << pattern;
}

TEST(Patterns, ManyStarsDoNotMultiply) {
  std::string pattern;
  for (int i = 0; i < 400; ++i) pattern += "*a";
  EXPECT_FALSE(HasPattern(std::string(2000, 'a'), pattern + "b"));
}

TEST(Suppressions, EachFieldLooksInItsOwnPlace) {
  const auto step = [](StepSource::Kind source, const char* name, Reference::Kind kind,
                       const char* member) {
    analysis::PathStep made;
    made.source = {source, name};
    made.references.push_back({kind, member});
    return made;
  };
  Finding finding{.id = "00112233aabbccdd",
                  .verdict = Verdict::kRetained,
                  .owner = "Net",
                  .rule = "kept-graph"};
  finding.holders.emplace_back().steps = {
      step(StepSource::kModule, "__main__", Reference::kGlobal, "trainer"),
      step(StepSource::kObject, "Trainer", Reference::kAttribute, "history"),
      step(StepSource::kContainer, "list", Reference::kItem, "")};
  finding.stack = {{"linear", "/torch/nn.py", 3},
                   {.function = "fit", .file = "/src/loop.py", .line = 8, .is_user = true},
                   {.function = "main", .file = "/src/main.py", .line = 2, .is_user = true}};
  finding.origins = {{finding.stack, 1}};
  const auto matches = [&](const char* line) {
    return Accept(ParseSuppressions(line, "f").value(), finding).share == 1;
  };
  for (const char* line :
       {"00112233AABBCCDD", "id: 00112233aabbccdd # why", "trainer.history[*]", "Trainer.history",
        "Net", "loop.py:8", "fit", "Holder : history", "owner:N*", "site:loop.py", "stack:main.py",
        "stack:linear", "rule:kept-graph", "verdict:retained", "device:cuda"})
    EXPECT_TRUE(matches(line)) << line;
  for (const char* line : {"00112233aabbccde", "main.py", "retained", "holder:Net", "owner:history",
                           "site:main.py", "Trainer::history", "device:cpu", "rule:growing"})
    EXPECT_FALSE(matches(line)) << line;
}

}  // namespace
}  // namespace vramtrace::gate
