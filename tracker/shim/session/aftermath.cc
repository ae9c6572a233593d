#include "tracker/shim/session/aftermath.h"

#include <algorithm>

#include "tracker/common/base/size.h"

namespace vramtrace::session {
namespace {

constexpr uint64_t kLeastRise = uint64_t{16} << 20;
constexpr char kAdvice[] =
    " What follows the loop is in no fold. To see its holders, run with --no-find-folds.";

}  // namespace

Aftermath::Aftermath(const format::Fold& last, const std::map<format::Device, uint64_t>& late) {
  for (const format::Usage& usage : last.usage) after_fold_[usage.device] = usage.live;
  for (const auto& [device, bytes] : late)
    after_fold_[device] -= std::min(after_fold_[device], bytes);
}

void Aftermath::AddStep(uint64_t live_bytes) {
  if (++steps_ <= 2) at_second_step_ = live_bytes;
  at_last_step_ = live_bytes;
}

std::vector<std::string> Aftermath::Notes(const std::vector<format::Block>& blocks) const {
  std::map<format::Device, uint64_t> live;
  for (const format::Block& block : blocks) {
    if (!block.is_segment) live[block.device] += block.size;
  }
  std::vector<std::string> notes;
  for (const auto& [device, bytes] : live) {
    const uint64_t before = after_fold_.contains(device) ? after_fold_.at(device) : 0;
    if (bytes < before + kLeastRise) continue;
    notes.push_back(FormatSize(bytes - before) + " more was live on " + format::DeviceName(device) +
                    " at the end of the run than after the last fold." + kAdvice);
  }
  // What a function piled up is gone by the end of the run.
  if (notes.empty() && at_last_step_ >= at_second_step_ + kLeastRise) {
    notes.push_back("Live memory rose by " + FormatSize(at_last_step_ - at_second_step_) +
                    " during the " + std::to_string(steps_) + " steps after the last fold." +
                    kAdvice);
  }
  return notes;
}

}  // namespace vramtrace::session
