#include "tracker/analysis/pipeline/peaks.h"

#include <algorithm>

#include "tracker/analysis/leaks/live_at_end.h"
#include "tracker/analysis/summary/answer.h"

namespace vramtrace::analysis {
namespace {

// The log's own peak stands for the run's if it is within a twentieth of it.
constexpr uint64_t kPeakToleranceDivisor = 20;

}  // namespace

void AddPeaks(run::Loader& loader, const format::History* log, ProcessResult& result) {
  if (log == nullptr) return;
  for (const auto& [id, bytes] : log->Peaks()) {
    if (DeviceResult* device = result.Find(id)) device->peak = std::max(device->peak, bytes);
  }
  const Answer answer = AnswerOf(result);
  if (answer.kind != Answer::kClean || answer.device == nullptr) return;
  DeviceResult& device = *result.Find(answer.device->device);
  format::Snapshot peak = log->AtPeak(device.device);
  // Naming takes a while. Python's frames need none, and tell all but the card's libraries.
  if (device.device >= 0 || peak.codes.empty()) loader.Resolve(peak);
  LiveAtEnd live = SummarizeLive(peak);
  if (!live.devices.empty() &&
      live.devices.front().bytes >= device.peak - device.peak / kPeakToleranceDivisor)
    device.peak_parts = std::move(live.owners);
}

}  // namespace vramtrace::analysis
