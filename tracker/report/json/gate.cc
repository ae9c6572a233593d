// What a gate concluded, in the JSON report.
#include "tracker/report/json/json_parts.h"
#include "tracker/report/text/gaps.h"

namespace vramtrace::report {
namespace {

Json EntryJson(const gate::Entry& entry) {
  const format::Process& process = entry.process->process;
  return {{"id", entry.finding->id},
          {"state", gate::kStateNames[static_cast<size_t>(entry.state)]},
          {"pid", process.pid},
          {"rank", process.rank >= 0 ? Json(process.rank) : Json()},
          {"processes", entry.processes},
          {"bytes", entry.amount.bytes},
          {"growth_per_fold", entry.finding->bytes_per_step ? 0 : entry.amount.growth},
          {"leaked_bytes", entry.amount.leaked},
          {"suppression", OrNull(entry.suppression)}};
}

}  // namespace

Json GateJson(const gate::Judgement& judgement) {
  return {{"outcome", gate::kOutcomeNames[static_cast<size_t>(judgement.outcome)]},
          {"limit_bytes", judgement.limit},
          {"bytes", judgement.bytes},
          {"peak_bytes", judgement.peak},
          {"max_peak_bytes", OrNull(judgement.max_peak)},
          {"growth_per_fold", judgement.growth},
          {"leaked_bytes", judgement.leaked},
          {"findings", Array(judgement.entries, EntryJson)},
          {"gaps", GapTexts(judgement.gaps)},
          {"notes", GapTexts(judgement.notes)}};
}

}  // namespace vramtrace::report
