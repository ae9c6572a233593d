// Fails a GoogleTest test whose code leaks, and shows the holder. C++17; needs no LibTorch.
//
//   EXPECT_THAT(vramtrace::Measure([&] { Train(); }), vramtrace::LeaksAtMost(1 << 20));
#ifndef VRAMTRACE_GTEST_H_
#define VRAMTRACE_GTEST_H_

#include <gtest/gtest.h>
#include <vramtrace/vramtrace.h>

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <utility>

namespace vramtrace {

// Runs `work` once, as a fold, and reports on what it allocated and left: not on what earlier code
// did. Its result is dropped first. If that cannot be measured, the test fails whatever the
// matcher.
template <class Work>
Report Measure(Work&& work) {
  const ::testing::TestInfo* test = ::testing::UnitTest::GetInstance()->current_test_info();
  const std::string name =
      test != nullptr ? std::string(test->test_suite_name()) + "." + test->name() : "";
  uint32_t id = vramtrace_fold_begin(name.c_str());
  {
    const auto end = [](const uint32_t* fold) { vramtrace_fold_end(*fold); };
    const std::unique_ptr<uint32_t, decltype(end)> ends_even_if_thrown(&id, end);
    static_cast<void>(std::forward<Work>(work)());
  }
  constexpr char kNoFold[] = "this thread is already in a fold, or tracking has stopped";
  const vramtrace_report no_fold = {kNoFold, kNoFold, "", 0, nullptr};
  const std::unique_ptr<const vramtrace_report, void (*)(const vramtrace_report*)> found(
      id != 0 ? vramtrace_analyze_fold(id) : nullptr, vramtrace_report_free);
  Report report(id != 0 ? found.get() : &no_fold);
  if (!report.ok()) ADD_FAILURE() << "vramtrace could not measure: " << report.error();
  return report;
}

// It matches a Report and not the work itself, because GoogleTest runs a matcher that fails twice.
class LeakMatcher {
 public:
  using is_gtest_matcher = void;

  explicit LeakMatcher(uint64_t limit) : limit_(limit) {}

  bool MatchAndExplain(const Report& report, std::ostream* explanation) const {
    if (explanation != nullptr && report.ok())
      *explanation << "which leaks " << report.surviving_bytes() << " bytes";
    return report.ok() && report.surviving_bytes() <= limit_;
  }
  void DescribeTo(std::ostream* out) const { *out << "leaks at most " << limit_ << " bytes"; }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "leaks more than " << limit_ << " bytes";
  }

 private:
  uint64_t limit_;
};

// Bytes on all devices, under every verdict but `library`.
inline LeakMatcher LeaksAtMost(uint64_t bytes) { return LeakMatcher(bytes); }
inline LeakMatcher LeaksNothing() { return LeakMatcher(0); }

}  // namespace vramtrace

#endif  // VRAMTRACE_GTEST_H_
