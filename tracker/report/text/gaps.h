// The words for what a gate could not see, or does not count.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracker/analysis/gate/gap.h"

namespace vramtrace::report {

std::vector<std::string> GapTexts(std::span<const gate::Gap> gaps);

}  // namespace vramtrace::report
