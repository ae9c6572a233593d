// The report as one page that needs no other file. docs/html.md describes it.
#pragma once

#include <string>

#include "tracker/analysis/result/result.h"
#include "tracker/read/run/parallel.h"

namespace vramtrace::html {

// The paths that the result was made from, whose events the page draws.
struct Sources {
  std::string path;
  std::string before;  // Only for a diff.
};

// A process whose events cannot be read gets a note in place of its charts. `progress` may be null.
std::string ToHtml(const analysis::Result& result, const Sources& sources, run::Progress* progress);

}  // namespace vramtrace::html
