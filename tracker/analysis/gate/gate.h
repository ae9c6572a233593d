// Decides whether a run leaks more than a project allows. docs/gate.md gives the rules.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/gate/baseline.h"
#include "tracker/analysis/gate/gap.h"
#include "tracker/analysis/gate/suppressions.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::gate {

struct Rules {
  int64_t limit = analysis::kLeastLeak;
  std::optional<uint64_t> max_peak;
  std::vector<Suppression> suppressions;
  std::optional<Amounts> baseline;
};

enum class Outcome : uint8_t { kPassed, kFailed, kIncomplete };
inline constexpr std::array kOutcomeNames = {"passed", "failed", "incomplete"};

// Those before kKnown count. With a baseline, kNew and kLarger take the place of kCounted.
enum class State : uint8_t { kCounted, kNew, kLarger, kKnown, kSuppressed };
inline constexpr std::array kStateNames = {"counted", "new", "larger", "known", "suppressed"};

// A finding that grows or has leaked, as the process with the most of it has it.
struct Entry {
  bool counts() const { return state < State::kKnown; }

  const analysis::ProcessResult* process = nullptr;
  const analysis::Finding* finding = nullptr;
  State state = State::kCounted;
  Amount amount;  // What counts. If nothing does, all of it.
  size_t processes = 1;
  std::string suppression;  // Its place.
};

// It points into the Result that it was made from.
struct Judgement {
  bool is_over_peak() const { return max_peak && peak > *max_peak; }

  Outcome outcome = Outcome::kPassed;
  int64_t limit = 0;
  bool has_baseline = false;
  // Of the process in which the most counts: all of that, its rate by fold, and its leaked part.
  int64_t bytes = 0;
  int64_t growth = 0;
  int64_t leaked = 0;
  std::optional<uint64_t> max_peak;
  uint64_t peak = 0;  // The highest of any device in any process.
  format::Device peak_device = 0;
  std::vector<Entry> entries;  // Those that count come first, and then the largest.
  std::vector<Gap> gaps;       // Why a leak could have been missed. With any, it does not pass.
  bool is_misused = false;     // A gap comes of the options or the files, and not of the program.
  std::vector<Gap> notes;      // These do not keep it from passing.
};

Judgement Judge(const analysis::Result& result, const Rules& rules);

Amounts BaselineOf(const analysis::Result& result);

}  // namespace vramtrace::gate
