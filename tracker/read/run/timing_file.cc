#include "tracker/read/run/timing_file.h"

#include <unistd.h>

#include <algorithm>

#include "tracker/common/format/slices.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/process_state.h"

namespace vramtrace::run {
namespace {

constexpr size_t kChunkBytes = 64 << 10;
constexpr format::Device kMostDevices = 128;
constexpr size_t kMostBuckets = 512;

template <class File>
auto ListsOf(File& file) {
  auto& names = file.names;
  return std::tie(names.notes, names.modules, names.codes, names.frames, names.stacks,
                  names.locations, names.sources, file.slices);
}

template <class T>
bool IsNumbered(const std::vector<T>& records) {
  uint32_t id = 0;
  return std::all_of(records.begin(), records.end(), [&](const T& one) { return one.id == ++id; });
}

bool IsSound(const TimingFile& file) {
  const format::Snapshot& names = file.names;
  bool is_sound = IsNumbered(names.modules) && IsNumbered(names.codes) &&
                  IsNumbered(names.frames) && IsNumbered(names.stacks);
  for (const format::Frame& frame : names.frames) {
    is_sound &= frame.caller < frame.id && frame.module <= names.modules.size() &&
                frame.code <= names.codes.size();
  }
  for (const format::Stack& stack : names.stacks)
    is_sound &= std::max(stack.native, stack.python) <= names.frames.size() && stack.origin == 0;
  uint64_t time = 0;
  for (const format::Slice& slice : file.slices) {
    is_sound &= time <= slice.begin && slice.begin < slice.end && slice.end < timing::kNever &&
                slice.time <= 2 * (slice.end - slice.begin);
    time = slice.end;
    for (const format::Tally& tally : slice.tallies) is_sound &= tally.stack <= names.stacks.size();
    for (const format::DeviceWork& work : slice.devices)
      is_sound &=
          work.device >= 0 && work.device < kMostDevices && work.lengths.size() <= kMostBuckets;
  }
  return is_sound;
}

void Save(const TimingFile& file, const std::string& path) {
  std::string bytes = format::EncodeHeader(format::FileKind::kLog);
  std::string payload;
  const auto add_all = [&](const auto& records) {
    for (const auto& record : records) {
      if (payload.size() >= kChunkBytes) format::AppendChunk(std::exchange(payload, {}), bytes);
      format::Encode(record, payload);
    }
  };
  format::Encode(file.names.process, payload);
  format::Encode(file.names.info, payload);
  std::apply([&](const auto&... list) { (add_all(list), ...); }, ListsOf(file));
  if (file.is_complete()) format::Encode(format::End{}, payload);
  format::AppendChunk(payload, bytes);
  format::WriteWholeFile(bytes, path);
}

}  // namespace

absl::StatusOr<TimingFile> LoadTiming(Loader& loader, const std::string& path) {
  TimingFile file;
  const absl::StatusOr<format::FileEnd> ended =
      format::ReadRecords(path, format::FileKind::kLog, [&](uint8_t tag, std::string_view body) {
        if (tag == format::Process::kTag) return format::DecodeBody(body, file.names.process);
        if (tag == format::SnapshotInfo::kTag) return format::DecodeBody(body, file.names.info);
        const auto append = [&]<class T>(std::vector<T>& list) {
          return tag != T::kTag || format::DecodeBody(body, list.emplace_back());
        };
        return std::apply([&](auto&... list) { return (append(list) && ...); }, ListsOf(file));
      });
  if (!ended.ok()) return ended.status();
  if (!IsSound(file))
    return absl::DataLossError(path + ": the file is damaged: its records do not fit together");
  file.end = *ended;
  if (file.names.info.is_resolved) return file;
  // What the resolver has to say of missing binaries, the snapshots have said.
  const size_t notes = file.names.notes.size();
  loader.Resolve(file.names);
  file.names.notes.resize(notes);
  // A file with no end may still be written to.
  if (file.is_complete() && file.names.process.host == ThisHost() &&
      access(path.c_str(), W_OK) == 0)
    Save(file, path);
  return file;
}

}  // namespace vramtrace::run
