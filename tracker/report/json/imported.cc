// What one of PyTorch's own snapshots adds to the JSON report.
#include "tracker/analysis/sites/imported.h"

#include "tracker/report/json/json_parts.h"

namespace vramtrace::report {
namespace {

Json TimelineJson(const analysis::ImportedTimeline& timeline, bool has_clock) {
  const auto seconds = [&](uint64_t time) {
    return has_clock ? Json(static_cast<double>(time) / 1e6) : Json();
  };
  const auto point_json = [&](const analysis::ImportedTimeline::Point& point) {
    return Json{{"seconds", seconds(point.time)},
                {"lowest", point.least},
                {"highest", point.most},
                {"reserved", point.reserved}};
  };
  return {{"events", timeline.events},
          {"seconds", seconds(timeline.duration)},
          {"start_bytes", timeline.start_bytes},
          {"peak_bytes", timeline.peak_bytes},
          {"peak_seconds", seconds(timeline.peak_time)},
          {"peak_reserved", timeline.peak_reserved},
          {"peak_sites", Array(timeline.peak_sites, SiteJson)},
          {"points", Array(timeline.points, point_json)}};
}

Json ChangeJson(const analysis::ImportedChange& change) {
  return {{"allocated_before", change.allocated_before},
          {"reserved_before", change.reserved_before},
          {"released", change.released}};
}

}  // namespace

void AddImported(const analysis::Imported& imported, Json& process) {
  Json devices = Json::object();
  for (const analysis::ImportedDevice& device : imported.devices) {
    const std::string name = format::DeviceName(device.device);
    process["devices"][name]["other_allocators"] = nullptr;
    devices[name] = {
        {"segments", device.segments},
        {"blocks", device.blocks},
        {"requested", device.requested},
        {"pending_free", device.pending_free},
        {"cache", device.cache},
        {"fragmentation", device.fragmentation},
        {"private_pools", device.private_pools},
        {"largest_free_block", device.largest_free},
        {"expandable", device.is_expandable},
        {"pins", Array(device.pins, PinJson)},
        {"bytes_without_stack", device.without_stack},
        {"common_frame", device.common_frame ? FrameJson(*device.common_frame) : Json()},
        {"timeline", device.timeline ? TimelineJson(*device.timeline, imported.has_clock) : Json()},
        {"change", device.change ? ChangeJson(*device.change) : Json()}};
  }
  // The file does not have these.
  for (const char* key : {"pid", "host", "program", "retries"}) process[key] = nullptr;
  for (Json& oom : process["ooms"]) {
    oom["limit"] = nullptr;
    if (!imported.has_clock) oom["seconds"] = nullptr;
  }
  process["pytorch_snapshot"] = {{"allocator_settings", OrNull(imported.allocator_settings)},
                                 {"devices", devices}};
}

}  // namespace vramtrace::report
