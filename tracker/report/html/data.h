// What the page's script is given. tools/viewer/data.d.ts has the same shapes, with their meanings.
#pragma once

#include <cstddef>
#include <vector>

#include "tracker/report/html/traces.h"
#include "tracker/report/json/json_parts.h"

namespace vramtrace::html {

using report::Json;

// The JSON report's process, cut to a `share` of the page, with its sentences.
Json ProcessPageJson(const analysis::ProcessResult& process, double share);

Json ChartsJson(const Charts& charts, double share);

// All the items, or about `most` that are evenly spaced and end with the last.
template <class T>
std::vector<T> Spaced(const std::vector<T>& items, double most) {
  const size_t stride = 1 + static_cast<size_t>(static_cast<double>(items.size()) / (most + 1));
  std::vector<T> spaced;
  for (size_t i = (items.size() + stride - 1) % stride; i < items.size(); i += stride)
    spaced.push_back(items[i]);
  return spaced;
}

inline constexpr double kMostFolds = 5000;

}  // namespace vramtrace::html
