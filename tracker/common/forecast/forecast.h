// What the folds' byte counts alone say. Both halves use it, so the line that is printed while the
// program runs agrees with the report.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tracker/common/format/records.h"

namespace vramtrace::forecast {

struct Forecast {
  uint64_t growth = 0;               // For each fold.
  uint64_t capacity = 0;             // 0 if it is not known.
  std::optional<uint64_t> oom_fold;  // The first that will not fit, from 0.
};

// The previous fold's memory is still alive while the next one allocates its own.
struct Overlap {
  uint64_t bytes = 0;
  uint64_t peak = 0;
  uint64_t peak_without = 0;  // Had it been freed first.
};

// The last few folds, where they did not all add to the device. What the last added is then no
// rate.
struct Swing {
  int folds = 0;
  int rises = 0;        // How many of them added to it.
  uint64_t lowest = 0;  // As one of them began or ended.
  uint64_t highest = 0;
  bool has_been_higher = false;  // Than after the last, or as high.
};

// Each takes the folds that ended, in any order, and returns nothing if there is nothing to tell.
std::optional<Forecast> Predict(std::span<const format::Fold> folds, format::Device device);
std::optional<Swing> FindSwing(std::span<const format::Fold> folds, format::Device device);
std::optional<Overlap> FindOverlap(std::span<const format::Fold> folds, format::Device device);

std::string Sentence(const Forecast& forecast, format::Device device);
std::string Sentence(const Overlap& overlap, format::Device device);

}  // namespace vramtrace::forecast
