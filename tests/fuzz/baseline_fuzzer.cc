// A baseline's JSON, and a gate's sums with whatever it gives.
#include <cstdlib>

#include "absl/strings/match.h"
#include "tracker/analysis/gate/gate.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace gate = vramtrace::gate;
  std::string text(reinterpret_cast<const char*>(data), size);
  FILE* file = fmemopen(text.data(), text.size(), "r");
  if (file == nullptr) return 0;
  const absl::StatusOr<gate::Amounts> baseline = gate::ParseBaseline(file, "main.json");
  std::fclose(file);
  if (!baseline.ok()) {
    if (!absl::StartsWith(baseline.status().message(), "main.json: ")) std::abort();
    return 0;
  }
  vramtrace::analysis::ProcessResult process{.folds = std::vector<vramtrace::format::Fold>(300)};
  for (const auto& [id, amount] : *baseline) {
    process.findings.push_back({.id = id,
                                .verdict = vramtrace::analysis::Verdict::kLeaked,
                                .bytes = 9,
                                .bytes_per_fold = 3});
  }
  // No baseline makes more count than there is.
  const vramtrace::analysis::Result result{{process}};
  const gate::Judgement judgement = gate::Judge(result, {.baseline = *baseline});
  const int64_t count = std::ssize(*baseline);
  if (judgement.growth > 3 * count || judgement.leaked > 9 * count) std::abort();
  return 0;
}
