// A summary for a pull request, in GitHub's and GitLab's Markdown.
#pragma once

#include <string>

#include "tracker/analysis/gate/gate.h"

namespace vramtrace::report {

// It fits in a comment of 65,536 characters. `judgement` may be null.
std::string ToMarkdown(const analysis::Result& result, const gate::Judgement* judgement);

}  // namespace vramtrace::report
