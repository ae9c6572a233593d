#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tracker/report/report.h"

namespace vramtrace::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;
constexpr std::array<const char*, 3> kConfidences = {"certain", "likely", "weak"};
constexpr std::array<const char*, 4> kEndings = {"", "next_model", "end_of_loop", "exit"};
constexpr std::array<const char*, 3> kPathKinds = {"root", "cycle", "lost"};

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Convert>
Json Array(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json FrameJson(const analysis::Frame& frame) {
  return {{"function", OrNull(frame.function)},
          {"file", OrNull(frame.file)},
          {"line", frame.line != 0 ? Json(frame.line) : Json()},
          {"module", OrNull(frame.module)},
          {"source", OrNull(frame.source)},
          {"user", frame.is_user}};
}

Json SiteJson(const analysis::Site& site) {
  Json json = FrameJson(site.frame);
  json["bytes"] = site.bytes;
  return json;
}

Json ItemJson(const analysis::Item& item) {
  return {{"bytes", item.bytes},
          {"name", OrNull(item.name)},
          {"role", analysis::kRoleNames[static_cast<size_t>(item.role)]},
          {"shape", OrNull(item.shape)},
          {"fold", item.fold >= 0 ? Json(item.fold) : Json()}};
}

Json StepsJson(const analysis::Path& path) {
  return Array(path.steps, [](const analysis::Step& step) { return step.text; });
}

Json PathJson(const analysis::Path& path) {
  return {{"kind", kPathKinds[path.kind]},
          {"cut", OrNull(path.cut)},
          {"branch", path.is_branch},
          {"leads_to",
           Array(path.steps, [](const analysis::Step& step) { return OrNull(step.detail); })}};
}

Json FindingJson(const analysis::Finding& finding) {
  return {{"id", finding.id},
          {"verdict", NameOf(finding.verdict)},
          {"confidence", kConfidences[static_cast<size_t>(finding.confidence)]},
          {"device", format::DeviceName(finding.device)},
          {"bytes", finding.bytes},
          {"bytes_per_fold", OrNull(finding.bytes_per_fold)},
          {"bytes_per_step", OrNull(finding.bytes_per_step)},
          {"blocks", finding.blocks},
          {"folds", finding.folds},
          {"owner", OrNull(finding.owner)},
          {"what", finding.what},
          {"holders", Array(finding.holders, StepsJson)},
          {"holder_details", Array(finding.holders, PathJson)},
          {"bytes_freed_by_cut", OrNull(finding.bytes_freed_by_cut)},
          {"remarks", finding.remarks},
          {"rule", finding.rule},
          {"fix", finding.fix},
          {"largest_blocks", Array(finding.items, ItemJson)},
          {"sites", Array(finding.sites, SiteJson)},
          {"stack", Array(finding.stack, FrameJson)}};
}

Json FoldJson(const format::Fold& fold, const std::string& folder) {
  Json devices = Json::object();
  std::pair<bool, uint64_t> peak;  // A card's, if any was used.
  for (const format::Usage& usage : fold.usage) {
    devices[format::DeviceName(usage.device)] = {{"live_bytes", usage.live},
                                                 {"peak_bytes", usage.peak}};
    peak = std::max(peak, {usage.device >= 0 && usage.peak > 0, usage.peak});
  }
  return {
      {"name", fold.name},
      {"snapshot", fold.snapshot.empty()
                       ? Json()
                       : Json((std::filesystem::path(folder) / fold.snapshot).string())},
      {"boundary", OrNull(fold.boundary)},
      {"ending", OrNull(std::string(kEndings[static_cast<size_t>(fold.ending) % kEndings.size()]))},
      {"peak_bytes", peak.second},
      {"time", nullptr},
      {"devices", devices}};
}

Json ModelJson(const analysis::ModelResult& model) {
  Json roles;
  for (size_t role = 0; role < analysis::kRoleCount; ++role)
    roles[analysis::kRoleNames[role]] = model.bytes[role];
  return {{"model", model.model},
          {"device", format::DeviceName(model.device)},
          {"fold", model.fold >= 0 ? Json(model.fold) : Json()},
          {"bytes", roles}};
}

Json ProcessJson(const analysis::ProcessResult& process) {
  Json devices = Json::object();
  for (const analysis::DeviceResult& device : process.devices) {
    devices[format::DeviceName(device.device)] = {
        {"allocated", device.allocated},
        {"reserved", device.reserved},
        {"other_allocators", device.other},
        {"growth_per_fold", OrNull(device.growth)},
        {"growth_per_step", OrNull(device.growth_per_step)},
        {"reclaimable",
         {{"by_empty_cache", OrNull(device.by_empty_cache)},
          {"by_gc_and_empty_cache", OrNull(device.by_gc_and_empty_cache)}}}};
  }
  return {
      {"pid", process.process.pid},
      {"rank", process.process.rank >= 0 ? Json(process.process.rank) : Json()},
      {"complete", process.is_complete},
      {"host", process.process.host},
      {"program", process.process.program},
      {"folds", Array(process.folds,
                      [&](const format::Fold& fold) { return FoldJson(fold, process.folder); })},
      {"steps", process.steps.count == 0
                    ? Json()
                    : Json{{"count", process.steps.count},
                           {"kind", process.steps.is_forward ? "model_call" : "backward_pass"}}},
      {"devices", devices},
      {"findings", Array(process.findings, FindingJson)},
      {"models", Array(process.models, ModelJson)},
      {"ooms", Json::array()},
      {"notes", process.notes}};
}

}  // namespace

std::string ToJson(const analysis::Result& result) {
  const Json json = {{"schema", kSchema},
                     {"processes", Array(result.processes, ProcessJson)},
                     {"notes", result.notes}};
  // Names come from the program, and need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace vramtrace::report
