// Turns a leak into a finding: what it is made of, where it came from, and what to do.
#pragma once

#include "tracker/analysis/leaks/leaks.h"
#include "tracker/analysis/leaks/ownership.h"

namespace vramtrace::analysis {

Finding Describe(Scene& scene, Owners& owners, const Leak& leak, std::optional<int64_t> growth);

// As in "weights".
const char* PluralOf(format::Role role);

// Ranks have the same leak on different cards, so the card's ordinal is no part of it. `nth_card`
// tells apart the cards of one process that have this leak.
std::string FindingId(const Leak& leak, int nth_card);
// The same from its parts. `device` is the host's, or `nth_card`.
std::string FindingId(Verdict verdict, format::Device device, const std::string& key);

}  // namespace vramtrace::analysis
