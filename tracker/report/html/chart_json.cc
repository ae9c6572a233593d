#include <utility>

#include "tracker/report/html/data.h"
#include "tracker/report/text/page.h"

namespace vramtrace::html {
namespace {

using analysis::SegmentMap;
using report::Array;

constexpr size_t kLongestName = 300;
constexpr size_t kMostPins = 50;

// In columns of small numbers, which pack well.
Json SeriesJson(const Series& series) {
  const auto& moments = series.moments();
  const auto& changes = series.changes();
  const auto steps = [&](uint64_t Series::Moment::*field) {
    uint64_t last = 0;
    Json column = Json::array();
    for (const auto& moment : moments)
      column.push_back(moment.*field - std::exchange(last, moment.*field));
    return column;
  };
  Json keys = Json::array();
  size_t next = 0;
  for (const Series::Moment& moment : moments) {
    int64_t last = 0;
    for (const size_t end = next + moment.changes; next < end; ++next)
      keys.push_back(changes[next].key - std::exchange(last, changes[next].key));
  }
  Json json = {{"exact", series.is_exact()}};
  json["times"] = steps(&Series::Moment::time);
  json["events"] = steps(&Series::Moment::event);
  json["counts"] = Array(moments, [](auto& moment) { return moment.changes; });
  json["keys"] = std::move(keys);
  json["bytes"] = Array(changes, [](auto& change) { return change.bytes; });
  json["blocks"] = Array(changes, [](auto& change) { return change.blocks; });
  return json;
}

Json GroupJson(const analysis::BlockGroup& group) {
  return {{"standing", StandingOf(group)},
          {"finding", group.finding != nullptr ? Json(group.finding->id) : Json()},
          {"owner", report::Shortened(group.owner, kLongestName)},
          {"node", group.node},
          {"site", group.site},
          {"pooled", group.is_remainder}};
}

Json SegmentJson(const SegmentMap::Segment& segment) {
  const auto piece_json = [](const SegmentMap::Piece& piece) {
    return Json{piece.offset, piece.size, piece.group};
  };
  return {{"address", segment.address},
          {"size", segment.size},
          {"free", segment.free},
          {"blocks", segment.blocks},
          {"private", segment.is_private},
          {"oldest", segment.blocks != 0 ? Json(segment.oldest) : Json()},
          {"pieces", Array(segment.pieces, piece_json)}};
}

Json MapJson(const SegmentMap& map) {
  const auto pin_json = [](const SegmentMap::Pin& pin) {
    return Json{
        {"group", pin.group}, {"bytes", pin.bytes}, {"free", pin.free}, {"segments", pin.segments}};
  };
  return {
      {"label", map.label},
      {"time", map.time},
      {"count", map.count},
      {"reserved", map.reserved},
      {"empty", map.free.cache},
      {"stranded", map.free.fragmentation},
      {"private", map.free.graph_pools},
      {"segments", Array(map.segments, SegmentJson)},
      {"pins", Array(std::span(map.pins).first(std::min(map.pins.size(), kMostPins)), pin_json)}};
}

Json DeviceJson(const DeviceChart& chart) {
  const auto band_json = [](const Band& band) {
    return Json{{"standing", band.standing},
                {"owner", report::Shortened(band.owner, kLongestName)}};
  };
  Json json = {{"events", chart.grouped.level.events},
               {"peak_event", chart.grouped.level.peak_event},
               {"groups", Array(chart.grouped.groups, GroupJson)},
               {"bands", Array(chart.bands, band_json)},
               {"maps", Array(chart.maps, MapJson)}};
  json["outline"] = SeriesJson(chart.outline);
  json["detail"] = SeriesJson(chart.detail);
  return json;
}

Json LiveJson(const GroupsByDevice& devices) {
  Json json = Json::object();
  for (const auto& [device, grouped] : devices) {
    Json& shares = json[format::DeviceName(device)] = Json::array();
    for (const analysis::BlockGroup& group : grouped.groups) {
      if (group.live != 0) shares.push_back({{"group", GroupJson(group)}, {"bytes", group.live}});
    }
  }
  return json;
}

Json SpanJson(const format::Fold& fold) {
  Json usage = Json::object();
  for (const format::Usage& one : fold.usage)
    usage[format::DeviceName(one.device)] = {
        {"live", one.live}, {"peak", one.peak}, {"capacity", one.capacity}};
  return {{"index", fold.id - 1},
          {"name", report::Shortened(fold.name, kLongestName)},
          {"begin", fold.begin_time},
          {"end", fold.has_ended() ? Json(fold.end_time) : Json()},
          {"usage", usage}};
}

Json ShortFrameJson(symbols::SourceFrame frame) {
  frame.function = report::Shortened(std::move(frame.function), kLongestName);
  return report::FrameJson(frame);
}

}  // namespace

Json ChartsJson(const Charts& charts, double share) {
  const trace::Outline& outline = charts.outline;
  std::vector<format::Fold> folds = Spaced(outline.folds, kMostFolds * share);
  std::erase_if(
      folds, [](const format::Fold& fold) { return fold.kind() == format::FoldKind::kWholeRun; });
  const auto mark_json = [](const Mark& mark) {
    return Json{{"time", mark.time}, {"label", mark.label}};
  };
  const auto annotation_json = [](const trace::Annotation& one) {
    return Json{{"begin", one.begin},
                {"end", one.end},
                {"name", report::Shortened(one.name, kLongestName)}};
  };
  Json last_fold_end;
  for (const format::Fold& fold : outline.folds) {
    if (fold.has_ended()) last_fold_end = fold.end_time;
  }
  Json json = {
      {"events_begin", outline.events_begin},
      {"end", outline.end_time},
      {"last_fold_end", last_fold_end},
      {"has_clock", outline.has_clock},
      {"fold_count", folds.empty() ? 0 : outline.folds.size()},
      {"folds", Array(folds, SpanJson)},
      {"snapshots", Array(charts.snapshots, mark_json)},
      {"annotations", Array(Spaced(charts.annotations, kMostFolds * share), annotation_json)},
      {"gaps", charts.gaps},
      {"frames", Array(charts.tree.frames(), ShortFrameJson)},
      {"callers", Array(charts.tree.nodes(), [](auto& node) { return node.caller; })},
      {"calls", Array(charts.tree.nodes(), [](auto& node) { return node.frame; })},
      {"before", LiveJson(charts.before)},
      {"after", LiveJson(charts.after)},
      {"devices", Json::object()}};
  for (const DeviceChart& chart : charts.devices)
    json["devices"][format::DeviceName(chart.device)] = DeviceJson(chart);
  return json;
}

}  // namespace vramtrace::html
