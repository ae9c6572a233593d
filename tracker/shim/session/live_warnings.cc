#include "tracker/shim/session/live_warnings.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "tracker/common/forecast/forecast.h"
#include "tracker/common/forecast/growth.h"
#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::session {
namespace {

using recorder::FoldRecorder;

// A forecast reads all the folds, so it is made ever more rarely as their number doubles.
constexpr uint32_t kForecastsPerDoubling = 16;
// Variables may hold the models of two earlier folds, such as the best by each of two scores.
constexpr int kLeastFoldsWithSurvivors = 3;

// One rise may only be a larger result, so it takes two.
constexpr uint32_t kLeastFoldsToWarn = 3;

enum class Topic { kGrowth, kOverlap };

struct GivenWarnings {
  Mutex mutex;
  std::set<std::pair<format::Device, Topic>> topics ABSL_GUARDED_BY(mutex);
};

void WarnOnce(format::Device device, Topic topic, const std::string& sentence) {
  GivenWarnings& given = PerProcess<GivenWarnings>();
  const MutexLock lock(given.mutex);
  if (!given.topics.emplace(device, topic).second) return;
  const int32_t rank = recorder::DescribeProcess().rank;
  Warn((rank >= 0 ? "rank " + std::to_string(rank) + ": " : "") + sentence);
}

// `predict` gives a device's forecast.
template <class Predict>
void WarnOfEachDevice(std::span<const format::Fold> folds, const Predict& predict) {
  std::set<format::Device> devices;
  // The last may still be open on another thread, and have no usage yet.
  for (const format::Fold& fold : folds.last(std::min<size_t>(folds.size(), 2))) {
    for (const format::Usage& usage : fold.usage) devices.insert(usage.device);
  }
  for (const format::Device device : devices) {
    if (const std::optional<forecast::Forecast> growth = predict(device))
      WarnOnce(device, Topic::kGrowth, forecast::Sentence(*growth, device));
    const std::optional<forecast::Overlap> overlap = forecast::FindOverlap(folds, device);
    if (overlap && overlap->peak > overlap->peak_without)
      WarnOnce(device, Topic::kOverlap, forecast::Sentence(*overlap, device));
  }
}

}  // namespace

void WarnAfterMarkedFold(uint32_t fold) {
  if (fold < kLeastFoldsToWarn ||
      fold % std::max(std::bit_floor(fold) / kForecastsPerDoubling, 1U) != 0)
    return;
  const std::vector<format::Fold> folds = FoldRecorder::Get().Folds();
  WarnOfEachDevice(folds, [&](format::Device device) { return forecast::Predict(folds, device); });
}

// The loop's variables hold the latest model, which may be larger than the one before. So only
// blocks that have outlived a later fold count, and only where they pile up at one site.
void WarnAfterFoundFold() {
  std::map<format::Device, int64_t> growths;
  for (const auto& [site, levels] : FoldRecorder::Get().SurvivorsBySite()) {
    const forecast::Growth growth = MeasureGrowth(levels, forecast::FirstPeriod::kIsAGain);
    const int folds_with_survivors = growth.gains + (levels.front() != 0 ? 1 : 0);
    if (growth.piles_up && growth.is_sustained && folds_with_survivors >= kLeastFoldsWithSurvivors)
      growths[site.first] += growth.mean;
  }
  const std::vector<format::Fold> folds = FoldRecorder::Get().Folds();
  WarnOfEachDevice(folds, [&](format::Device device) {
    return forecast::Predict(folds, device, growths[device]);
  });
}

}  // namespace vramtrace::session
