#include "tracker/read/symbols/source_frame.h"

#include <algorithm>

#include "tracker/common/base/whose_code.h"

namespace vramtrace::symbols {

const SourceFrame& SiteAmong(const std::vector<SourceFrame>& frames) {
  static const SourceFrame& none = *new SourceFrame;
  const auto first_of_user = std::ranges::find_if(frames, &SourceFrame::is_user);
  if (first_of_user != frames.end()) return *first_of_user;
  enum Preference : uint8_t { kOtherPython, kTorchPython, kUsersBinary, kNamed, kNameless };
  const auto best = std::ranges::min_element(frames, {}, [](const SourceFrame& frame) {
    if (frame.is_python) return rules::IsTorchFile(frame.file) ? kTorchPython : kOtherPython;
    if (rules::IsUserModule(frame.module)) return kUsersBinary;
    return frame.function.empty() ? kNameless : kNamed;
  });
  return best != frames.end() ? *best : none;
}

std::string PlaceOf(const SourceFrame& frame) {
  if (frame.file.empty()) return std::string(rules::BaseName(frame.module));
  return std::string(rules::BaseName(frame.file)) + ":" + std::to_string(frame.line);
}

std::string PlaceOrFunctionOf(const SourceFrame& frame) {
  return frame.file.empty() && !frame.function.empty() ? frame.function : PlaceOf(frame);
}

}  // namespace vramtrace::symbols
