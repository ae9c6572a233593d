// The advice for each shape of leak. To teach a new one, add a row to the table in fixes.cc.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tracker/analysis/result/finding.h"
#include "tracker/analysis/result/path.h"
#include "tracker/analysis/result/verdict.h"

namespace vramtrace::advice {

enum Trait : uint32_t {
  kNoTraits = 0,
  kPython = 1 << 0,  // The path, or failing that the stack, goes through Python.
  kNative = 1 << 1,  // It does not.
  kCycle = 1 << 2,
  kOtherThread = 1 << 3,  // The root is a frame of a thread that is not running the folds.
  kSmallView = 1 << 4,
  kPinsSegment = 1 << 5,
  kWeights = 1 << 6,      // Much of it is a model's weights or a copy of them.
  kActivations = 1 << 7,  // Much of it was saved for a backward pass.
  kFromDriver = 1 << 8,   // It is not LibTorch's.
  kGrowing = 1 << 9,
  kGraphPool = 1 << 10,    // It keeps CUDA graphs, and so their private pools.
  kRawPointer = 1 << 11,   // The step to cut is a plain pointer.
  kCutSuffices = 1 << 12,  // Cutting the marked steps frees most of it.
  kEachStep = 1 << 13,     // It grows with steps, where there are no folds.
  kNotebookOutput = 1 << 14,
  kNotebookError = 1 << 15,
};

// What the rules go by.
struct Facts {
  analysis::Verdict verdict = analysis::Verdict::kUnknown;
  uint32_t traits = 0;
  const analysis::Path* path = nullptr;  // The main one, if there is any.
};

struct Fix {
  std::string_view rule;  // The row's name.
  std::string text;
};

Fix FindFix(const Facts& facts);

// The container or the field at the cut, as the user would write it. `path` may be null.
std::string HolderAtCut(const analysis::Path* path);

// `finding` has the fix of its rule.
std::string FixForHeldModel(const analysis::Release& release, const analysis::Finding& finding);

}  // namespace vramtrace::advice
