// A suppressions file, and its patterns against a finding whose names are the same bytes.
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tracker/analysis/gate/pattern.h"
#include "tracker/analysis/gate/suppressions.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace gate = vramtrace::gate;
  const std::string text(reinterpret_cast<const char*>(data), size);
  const auto parsed = gate::ParseSuppressions(text, "known");
  if (!parsed.ok()) {
    if (!absl::StartsWith(parsed.status().message(), "known:")) std::abort();
    return 0;
  }
  // As Windows would save it, it reads the same.
  const auto again = gate::ParseSuppressions(
      "\ufeff" + absl::StrReplaceAll(text, {{"\r\n", " \r\n"}, {"\n", " \r\n"}}), "known");
  if (!again.ok() || again->size() != parsed->size()) std::abort();

  const std::string name = text.substr(0, 64);
  namespace analysis = vramtrace::analysis;
  analysis::Finding finding{.id = name, .owner = name};
  finding.holders.emplace_back().steps = {
      {{analysis::StepSource::kModule, "cache"}, {{analysis::Reference::kGlobal, name}}}};
  finding.stack = {{.function = name, .is_user = true}};
  finding.origins = {{finding.stack, 1}};
  for (size_t i = 0; i < parsed->size(); ++i) {
    const gate::Suppression& one = (*parsed)[i];
    if (one.pattern.empty() || one.pattern != (*again)[i].pattern) std::abort();
    if (i >= 8) continue;
    if (one.pattern.size() < 100 && !gate::HasPattern(one.pattern, one.pattern)) std::abort();
    gate::Accept({one}, finding);
  }
  return 0;
}
