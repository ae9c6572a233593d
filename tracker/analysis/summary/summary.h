// What a report on one process says first. The text, the Markdown and the page all take their order
// from here, and differ only in how much of it they have room for.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/analysis/result/result.h"
#include "tracker/analysis/summary/answer.h"

namespace vramtrace::analysis {

// Whether a library keeps it for itself, and took it only once.
bool IsRoutine(const Finding& finding);

// Whether `bytes` are too few to mention beside `whole`.
bool IsNegligible(uint64_t bytes, uint64_t whole);

struct VerdictTotal {
  Verdict verdict = Verdict::kUnknown;
  std::vector<const Finding*> findings;  // Largest first.
  uint64_t bytes = 0;
  int64_t bytes_per_fold = 0;
  int64_t bytes_per_step = 0;
};

struct DeviceSummary {
  const DeviceResult* result = nullptr;
  std::vector<VerdictTotal> verdicts;  // Those that it has, in the enum's order.
  uint64_t kept = 0;                   // Under every verdict but `library`.
  bool is_stray = false;               // The process has a context there, and never used it.
  bool is_minor = false;               // It is the host, and keeps little beside the cards.
};

enum class Prominence : uint8_t {
  kLeading,
  kSmall,       // It is negligible beside the others.
  kBackground,  // It is routine or in use, or on a minor device.
};

struct RankedFinding {
  const Finding* finding = nullptr;
  Prominence prominence = Prominence::kLeading;
};

// It points into the result.
struct Summary {
  Answer answer;
  const OomResult* leading_oom = nullptr;  // A failure that comes before all else.
  std::vector<DeviceSummary> devices;      // The answer's comes first.
  std::vector<RankedFinding> findings;     // Faults first, and then by device and size.
};

Summary Summarize(const ProcessResult& process);

// The findings, with those that the short text report leaves out moved to the end.
std::vector<RankedFinding> ByProminence(const Summary& summary);

}  // namespace vramtrace::analysis
