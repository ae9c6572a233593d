// A finding's id. It is the same in every run, on every machine and in every release, because
// baselines and suppressions name it.
#pragma once

#include <string>

#include "tracker/analysis/result/verdict.h"
#include "tracker/common/format/records.h"

namespace vramtrace::analysis {

// `key` says what the finding is by names alone: its path as far as the cut, its cycle, its site or
// its library. Ranks have the same leak on different cards, so a card's ordinal is no part of the
// id. `nth_card` tells apart the cards of one process that have the same key.
std::string FindingId(Verdict verdict, format::Device device, int nth_card, const std::string& key);

}  // namespace vramtrace::analysis
