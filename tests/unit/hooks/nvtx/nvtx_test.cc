// Each suite needs its own environment, which CMakeLists.txt gives.
#include <gtest/gtest.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "tests/driver/snapshots.h"

namespace vramtrace::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

nvtxEventAttributes_t Event(nvtxMessageType_t type, nvtxMessageValue_t message) {
  return {.version = NVTX_VERSION,
          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
          .messageType = type,
          .message = message};
}

class Folds : public testing::Test {
 protected:
  // The folds of this case.
  std::vector<std::string> Seen() const {
    std::vector<std::string> seen;
    for (const format::Fold& fold : Now().folds) {
      if (fold.id > earlier_) seen.push_back(fold.name + (fold.end_block == 0 ? " (open)" : ""));
    }
    return seen;
  }

  const size_t earlier_ = Now().folds.size();
};

TEST_F(Folds, MatchingRangeEndsAtItsOwnPop) {
  nvtxRangePushA("epoch");
  nvtxRangePushA("fold 1");
  nvtxRangePushA("fold inside");
  nvtxRangePop();
  EXPECT_THAT(Seen(), ElementsAre("fold 1 (open)"));
  nvtxRangePop();
  EXPECT_THAT(Seen(), ElementsAre("fold 1"));
  nvtxRangePop();
}

TEST_F(Folds, EveryFormOfNameIsRead) {
  const nvtxEventAttributes_t narrow = Event(NVTX_MESSAGE_TYPE_ASCII, {.ascii = "fold a"});
  const nvtxEventAttributes_t wide = Event(NVTX_MESSAGE_TYPE_UNICODE, {.unicode = L"fold b"});
  nvtxRangePushW(L"fold é€😀");
  nvtxRangePop();
  nvtxRangePushEx(&narrow);
  nvtxRangePop();
  nvtxRangeEnd(nvtxRangeStartEx(&wide));
  nvtxRangeEnd(nvtxRangeStartW(L"fold c"));
  EXPECT_THAT(Seen(), ElementsAre("fold é€😀", "fold a", "fold b", "fold c"));
}

TEST_F(Folds, DataInANameIsMasked) {
  nvtxRangeEnd(nvtxRangeStartA("fold 4 for ann@example.com"));
  EXPECT_THAT(Seen(), ElementsAre("fold 4 for ***"));
}

TEST_F(Folds, StartedRangeMayEndOnAnotherThread) {
  const nvtxRangeId_t range = nvtxRangeStartA("fold 2");
  nvtxRangeEnd(nvtxRangeStartA("step"));
  EXPECT_THAT(Seen(), ElementsAre("fold 2 (open)"));
  std::thread([&] { nvtxRangeEnd(range); }).join();
  EXPECT_THAT(Seen(), ElementsAre("fold 2"));
}

TEST_F(Folds, PopsOfOtherDomainsAndThreadsDoNotEndIt) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("training");
  const nvtxEventAttributes_t event = Event(
      NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringA(domain, "fold 3")});
  nvtxRangePushA("outer");
  nvtxDomainRangePushEx(domain, &event);
  nvtxRangePop();
  std::thread([&] { nvtxDomainRangePop(domain); }).join();
  EXPECT_THAT(Seen(), ElementsAre("fold 3 (open)"));
  nvtxDomainRangePop(nvtxDomainCreateW(L"training"));
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &event));
  EXPECT_THAT(Seen(), ElementsAre("fold 3", "fold 3"));
}

TEST_F(Folds, OtherCallsAnswerAsWithoutATool) {
  EXPECT_EQ(nvtxRangePushA(nullptr), NVTX_NO_PUSH_POP_TRACKING);
  EXPECT_EQ(nvtxRangePop(), NVTX_NO_PUSH_POP_TRACKING);
  EXPECT_EQ(nvtxRangePop(), NVTX_NO_PUSH_POP_TRACKING);
  EXPECT_EQ(nvtxRangeStartA("step"), 0);
  nvtxMarkA("fold 4");
  EXPECT_THAT(Seen(), IsEmpty());
}

TEST(Unasked, TheEnvironmentIsLeftAlone) {
  EXPECT_EQ(std::getenv("NVTX_INJECTION64_PATH"), nullptr);
}

TEST(Profiler, KeepsItsRangesAndTheReportSaysSo) {
  EXPECT_STREQ(std::getenv("NVTX_INJECTION64_PATH"), "libprofiler.so");
  EXPECT_TRUE(HasNote("gives the NVTX ranges to libprofiler.so"));
}

}  // namespace
}  // namespace vramtrace::test
