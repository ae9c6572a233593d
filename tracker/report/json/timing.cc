#include "tracker/analysis/timing/timing.h"

#include <cmath>

#include "tracker/report/json/json_parts.h"

namespace vramtrace::report {
namespace {

using analysis::kLimitNames;

double Rounded(double figure, double parts = 1e4) { return std::round(figure * parts) / parts; }

Json SharesJson(const analysis::Shares& shares, std::initializer_list<analysis::Limit> limits) {
  Json json;
  for (const analysis::Limit limit : limits) json[kLimitNames[limit]] = Rounded(shares[limit]);
  return json;
}

Json DeviceJson(const analysis::DeviceTime& device) {
  const format::DeviceWork& work = device.work;
  return {{"busy_share", Rounded(device.busy_share)},
          {"launches", work.launches},
          {"median_kernel_seconds",
           device.median_seconds ? Json(Rounded(*device.median_seconds, 1e9)) : Json()},
          {"copied_bytes",
           {{"pageable_to_device", work.pageable_in},
            {"pinned_to_device", work.pinned_in},
            {"pageable_to_host", work.pageable_out},
            {"pinned_to_host", work.pinned_out},
            {"on_device", work.on_device}}}};
}

Json LineJson(const analysis::CostlyLine& line) {
  Json json = FrameJson(line.frame);
  json["share"] = Rounded(line.share);
  return json;
}

Json BatchJson(const analysis::BatchRoom& batch) {
  return {{"fits", batch.fits()},
          {"factor", Rounded(batch.factor, 100)},
          {"device", format::DeviceName(batch.device)},
          {"peak_bytes", batch.peak},
          {"capacity_bytes", batch.capacity}};
}

Json ResultJson(const analysis::TimeResult& time) {
  using enum analysis::Limit;
  Json devices = Json::object();
  for (const analysis::DeviceTime& device : time.devices)
    devices[format::DeviceName(device.work.device)] = DeviceJson(device);
  return {{"limit", time.limit ? Json(kLimitNames[*time.limit]) : Json()},
          {"confidence", kConfidences[static_cast<size_t>(time.confidence)]},
          {"reason", time.reason},
          {"advice", OrNull(time.advice)},
          {"lines", Array(time.lines, LineJson)},
          {"larger_batch", time.batch ? BatchJson(*time.batch) : Json()},
          {"wall_seconds", Rounded(time.wall_seconds, 1e6)},
          {"warm_up_seconds", Rounded(time.warm_up_seconds, 1e6)},
          {"cpu_seconds", Rounded(time.process_cpu_seconds, 1e6)},
          {"thread_cpu_seconds", Rounded(time.thread_cpu_seconds, 1e6)},
          {"steps", time.steps},
          {"busy_share", time.gpu ? Json(Rounded((*time.gpu)[kGpuLimit])) : Json()},
          {"idle_shares", time.gpu ? SharesJson(*time.gpu, {kInputLimit, kLaunchLimit, kSyncLimit,
                                                            kAllocatorLimit, kCpuLimit})
                                   : Json()},
          {"thread_shares",
           SharesJson(time.thread, {kInputLimit, kSyncLimit, kAllocatorLimit, kCpuLimit})},
          {"traced_share", Rounded(time.traced_share)},
          {"devices", devices},
          {"cores",
           {{"count", time.cores},
            {"busy_share", Rounded(time.core_load)},
            {"waiting_share", Rounded(time.core_delay)},
            {"all_busy", time.are_cores_busy}}},
          {"remarks", time.remarks}};
}

}  // namespace

Json TimeJson(const analysis::ProcessResult& process, const format::Fold* fold) {
  if (!process.timing) return nullptr;
  if (fold == nullptr) return ResultJson(process.timing->overall);
  const auto found = process.timing->folds.find(fold->id);
  return found != process.timing->folds.end() ? ResultJson(found->second) : Json();
}

}  // namespace vramtrace::report
