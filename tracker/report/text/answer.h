// The words for a process's answer.
#pragma once

#include <optional>
#include <string>

#include "tracker/analysis/summary/answer.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

// Nothing where an OOM's headline is the answer, or the result is not of a run.
std::optional<std::string> AnswerSentence(const analysis::ProcessResult& process,
                                          const analysis::Answer& answer);

// As in "was killed, crashed or called _exit()".
const char* BlindnessText(const analysis::ProcessResult& process, analysis::Blindness blindness);

// As in "you deleted `model` at train.py:18, but `trainer` keeps 96.0 MiB of it."
std::string HeldText(const analysis::Finding& finding);

// What follows a rate by step: " a step", or " a model call on average".
std::string PerStep(const analysis::Finding& finding);

// What was live at the device's peak, a line for each owner.
void PrintPeak(Page& page, const analysis::DeviceResult& device);

}  // namespace vramtrace::report
