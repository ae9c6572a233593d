#include "tracker/shim/session/outlook.h"

#include <set>
#include <utility>

#include "tracker/common/forecast/forecast.h"
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::session {
namespace {

enum class Topic { kGrowth, kOverlap };

struct Told {
  Mutex mutex;
  std::set<std::pair<format::Device, Topic>> topics ABSL_GUARDED_BY(mutex);
};

template <class News>
void TellOnce(const std::optional<News>& news, format::Device device, Topic topic) {
  if (!news) return;
  Told& told = PerProcess<Told>();
  const MutexLock lock(told.mutex);
  if (!told.topics.emplace(device, topic).second) return;
  const int32_t rank = recorder::DescribeProcess().rank;
  Warn((rank >= 0 ? "rank " + std::to_string(rank) + ": " : "") +
       forecast::Sentence(*news, device));
}

}  // namespace

void WarnOfOutlook(std::span<const format::Fold> folds) {
  std::set<format::Device> devices;
  for (const format::Fold& fold : folds.last(std::min<size_t>(folds.size(), 2))) {
    for (const format::Usage& usage : fold.usage) devices.insert(usage.device);
  }
  for (const format::Device device : devices) {
    TellOnce(forecast::Predict(folds, device), device, Topic::kGrowth);
    const std::optional<forecast::Overlap> overlap = forecast::FindOverlap(folds, device);
    if (overlap && overlap->peak > overlap->peak_without)
      TellOnce(overlap, device, Topic::kOverlap);
  }
}

}  // namespace vramtrace::session
