// Chooses the numbers that `vramtrace fit` tries. Two small runs show how the requests scale. A
// third, halfway to the prediction, corrects it, and a fourth confirms it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/analysis/fit/coverage.h"
#include "tracker/analysis/fit/scaling.h"
#include "tracker/analysis/replay/replay.h"

namespace vramtrace::analysis {

// The numbers that the program accepts.
struct NumberRange {
  uint64_t least = 1;
  uint64_t most = 1'000'000'000;
  uint64_t multiple_of = 1;
};

// One run, on the device that it filled most.
struct Trial {
  uint64_t number = 0;
  bool fits = false;
  bool was_stopped = false;  // Otherwise it ended by itself.
  // It did not train, though a smaller number did, as with a batch beyond the data and drop_last.
  bool is_idle = false;
  format::Device device = 0;
  uint64_t peak = 0;      // Of live bytes.
  uint64_t overhead = 0;  // The context.
  uint64_t room = 0;      // The most that the process could have of this machine's device.
  Coverage coverage;
  CheckedSettings checked;
  Workload workload;
};

struct FitAnswer {
  enum Kind : uint8_t {
    kConfirmed,  // A run with `largest` fitted.
    kPredicted,  // The budget is more than this machine has.
    kNothingFits,
    kFlat,           // Memory does not grow with the number.
    kUnpredictable,  // As kPredicted, but the model of the allocator cannot follow this program.
  };
  Kind kind = kNothingFits;
  uint64_t largest = 0;
  uint64_t budget = 0;
  std::optional<uint64_t> smallest_failure;
  bool is_at_most = false;        // `largest` is the end of the range.
  bool is_last_to_train = false;  // `smallest_failure` is idle, and did not run out of memory.
  const Trial* basis = nullptr;   // The largest run that fitted.
};

class FitSearch {
 public:
  // A `budget` of 0 stands for the room that the runs find.
  FitSearch(const NumberRange& range, uint64_t budget) : range_(range), budget_(budget) {}

  // The number to run next, or nothing once there is an answer.
  std::optional<uint64_t> Next();
  void Add(Trial trial);
  FitAnswer Answer();

  const std::vector<Trial>& trials() const { return trials_; }

 private:
  uint64_t RoundDown(uint64_t number) const { return number - number % range_.multiple_of; }
  uint64_t Least() const;
  uint64_t Budget() const;
  bool IsBeyondMachine() const { return Budget() > Best().room; }
  const Trial& Best() const { return trials_[fitting_.back()]; }
  // The largest number that the model says fits, or the best run's.
  uint64_t Predict(uint64_t budget);
  uint64_t NextBelow(uint64_t failure, uint64_t prediction) const;

  NumberRange range_;
  uint64_t budget_;
  std::vector<Trial> trials_;
  std::vector<size_t> fitting_;  // Of `trials_`. Their numbers rise.
  std::optional<uint64_t> smallest_failure_;
  std::optional<Scaling> scaling_;
  int flat_trials_ = 0;  // The latest that grew nothing.
};

}  // namespace vramtrace::analysis
