#include "tracker/report/export/perfetto_writer.h"

#include <algorithm>

#include "tracker/common/format/codec.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::exports {
namespace {

// The numbers of the fields, from perfetto_trace.proto.
enum TraceField { kPacket = 1 };
enum PacketField { kTimestamp = 8, kSequence = 10, kTrackEvent = 11, kTrackDescriptor = 60 };
enum TrackField { kUuid = 1, kTrackName = 2, kProcess = 3, kParent = 5, kCounter = 8 };
enum ProcessField { kPid = 1, kProcessName = 6 };
enum CounterField { kUnit = 3, kAxisKey = 7 };
enum EventField { kAnnotation = 4, kType = 9, kTrack = 11, kEventName = 23, kCounterValue = 30 };
enum AnnotationField { kInteger = 4, kString = 6, kAnnotationName = 10 };
enum EventType { kBegin = 1, kEnd = 2, kInstant = 3, kCount = 4 };

constexpr uint32_t kFirstSparePid = (1 << 22) + 1;  // Linux has none so high.
constexpr size_t kMostLanes = 64;

void Number(int field, uint64_t value, std::string& out) {
  format::Encode(static_cast<uint64_t>(field) << 3, out);
  format::Encode(value, out);
}

void Bytes(int field, const std::string& bytes, std::string& out) {
  format::Encode((static_cast<uint64_t>(field) << 3) | 2, out);
  format::Encode(bytes, out);
}

void Text(int field, std::string_view text, std::string& out) {
  Bytes(field, report::Printable(text), out);
}

std::string Child(PerfettoWriter::Track parent, std::string_view name) {
  std::string descriptor;
  Number(kParent, static_cast<uint64_t>(parent), descriptor);
  Text(kTrackName, name, descriptor);
  return descriptor;
}

std::string Annotation(const PerfettoWriter::Argument& argument) {
  std::string out;
  Text(kAnnotationName, argument.name, out);
  if (const auto* value = std::get_if<int64_t>(&argument.value)) Number(kInteger, *value, out);
  if (const auto* value = std::get_if<std::string>(&argument.value)) Text(kString, *value, out);
  return out;
}

}  // namespace

PerfettoWriter::Track PerfettoWriter::AddProcess(uint32_t pid, std::string_view name) {
  if (pid == 0 || pid >= kFirstSparePid || pids_.contains(pid)) pid = kFirstSparePid + pids_.size();
  pids_.insert(pid);
  std::string process;
  Number(kPid, pid, process);
  Text(kProcessName, name, process);
  std::string descriptor;
  Bytes(kProcess, process, descriptor);
  return Describe(std::move(descriptor));
}

PerfettoWriter::Track PerfettoWriter::AddTrack(Track parent, std::string_view name) {
  return Describe(Child(parent, name));
}

PerfettoWriter::Track PerfettoWriter::AddCounter(Track parent, std::string_view name, Unit unit,
                                                 std::string_view scale) {
  std::string counter;
  Number(kUnit, static_cast<uint64_t>(unit), counter);
  if (!scale.empty()) Text(kAxisKey, scale, counter);
  std::string descriptor = Child(parent, name);
  Bytes(kCounter, counter, descriptor);
  return Describe(std::move(descriptor));
}

void PerfettoWriter::AddSlices(Track parent, std::string_view track_name,
                               std::vector<Slice> slices) {
  struct Lane {
    Track track;
    std::vector<uint64_t> ends;  // Of its open slices, the outermost first.
  };
  std::vector<Lane> lanes;
  const auto close = [&](Lane& lane, uint64_t until) {
    for (; !lane.ends.empty() && lane.ends.back() <= until; lane.ends.pop_back())
      Event(lane.track, lane.ends.back(), kEnd);
  };
  std::stable_sort(slices.begin(), slices.end(), [](const Slice& a, const Slice& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.end > b.end;
  });
  for (const Slice& slice : slices) {
    auto lane = std::find_if(lanes.begin(), lanes.end(), [&](Lane& lane) {
      close(lane, slice.begin);
      return lane.ends.empty() || lane.ends.back() >= slice.end ||
             &lane - lanes.data() == kMostLanes;
    });
    if (lane == lanes.end()) lane = lanes.insert(lane, {AddTrack(parent, track_name)});
    Event(lane->track, slice.begin, kBegin, slice.name, slice.arguments);
    lane->ends.push_back(
        std::clamp(slice.end, slice.begin, lane->ends.empty() ? UINT64_MAX : lane->ends.back()));
  }
  for (Lane& lane : lanes) close(lane, UINT64_MAX);
}

void PerfettoWriter::Instant(Track track, uint64_t time, std::string_view name,
                             const Arguments& arguments) {
  Event(track, time, kInstant, name, arguments);
}

void PerfettoWriter::Count(Track counter, uint64_t time, int64_t value) {
  Number(kCounterValue, value, event_);
  Event(counter, time, kCount);
}

PerfettoWriter::Track PerfettoWriter::Describe(std::string descriptor) {
  Number(kUuid, ++tracks_, descriptor);
  Bytes(kTrackDescriptor, descriptor, packet_);
  Packet();
  return Track{tracks_};
}

void PerfettoWriter::Event(Track track, uint64_t time, int type, std::string_view name,
                           const Arguments& arguments) {
  Number(kType, type, event_);
  Number(kTrack, static_cast<uint64_t>(track), event_);
  if (!name.empty()) Text(kEventName, name, event_);
  for (const Argument& argument : arguments) Bytes(kAnnotation, Annotation(argument), event_);
  Number(kTimestamp, time, packet_);
  Bytes(kTrackEvent, event_, packet_);
  Packet();
}

void PerfettoWriter::Packet() {
  Number(kSequence, 1, packet_);
  event_.clear();
  Bytes(kPacket, packet_, event_);
  output_.Write(event_);
  event_.clear();
  packet_.clear();
}

}  // namespace vramtrace::exports
