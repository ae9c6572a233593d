#include "tracker/shim/folds/step_counter.h"

namespace vramtrace::folds {
namespace {

// Every snapshot lists the marks, so every other one is dropped at this many.
constexpr size_t kMostMarks = 1024;

}  // namespace

void StepCounter::Add(uint64_t next_block) {
  std::vector<uint64_t>& marks = steps_.first_blocks;
  if (steps_.count++ % steps_.stride == 0) {
    if (marks.size() == kMostMarks) {
      for (size_t i = 0; i < kMostMarks / 2; ++i) marks[i] = marks[2 * i];
      marks.resize(kMostMarks / 2);
      steps_.stride *= 2;
    }
    marks.push_back(next_block);
  }
}

}  // namespace vramtrace::folds
