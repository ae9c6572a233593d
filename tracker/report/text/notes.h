// The words for a result's notes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracker/analysis/result/note.h"

namespace vramtrace::report {

std::string NoteText(const analysis::Note& note);
std::vector<std::string> NoteTexts(std::span<const analysis::Note> notes);

}  // namespace vramtrace::report
