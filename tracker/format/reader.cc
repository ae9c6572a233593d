#include "tracker/format/reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/format/replay.h"

namespace vramtrace::format {
namespace {

// Far above what a writer makes, so that a damaged size cannot exhaust memory.
constexpr uint32_t kMaxChunkBytes = 64 << 20;

template <class... Parts>
absl::Status Fault(const std::string& path, const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(path, ": ", parts...));
}

absl::Status CutShort(const std::string& path) {
  return Fault(path, "the file is cut short; copy it again from where it was recorded");
}

absl::Status ReadHeader(FILE* file, const std::string& path, FileKind kind) {
  FileHeader header{};
  const size_t size = fread(&header, 1, sizeof header, file);
  if (ferror(file) != 0) return Fault(path, std::strerror(errno));
  if (size == 0) return Fault(path, "the file is empty");
  if (!kMagic.starts_with(std::string_view(header.magic, std::min(size, kMagic.size())))) {
    return Fault(path, "not a vramtrace recording; give a run's folder or one of its snapshots");
  }
  if (size < sizeof header) return CutShort(path);
  if (header.version > kVersion) {
    return Fault(path, "format version ", header.version, " is newer than this vramtrace reads (",
                 kVersion, "); upgrade vramtrace");
  }
  const std::string_view covered(reinterpret_cast<char*>(&header), offsetof(FileHeader, checksum));
  if (header.checksum != Checksum(covered)) return Fault(path, "the file's header is damaged");
  if (header.kind == kind) return absl::OkStatus();
  return Fault(path, kind == FileKind::kSnapshot
                         ? "this is an event log, not a snapshot; give its folder instead"
                         : "this is a snapshot, not an event log");
}

// Appends the record to `list` if it is of that list's type.
template <class T>
bool AppendIfMatches(uint8_t tag, std::string_view body, std::vector<T>& list) {
  return tag != T::kTag || DecodeBody(body, list.emplace_back());
}

template <class T>
bool DecodeAndPlace(std::string_view body, std::vector<T>& list) {
  T record;
  return DecodeBody(body, record) && Place(std::move(record), list);
}

// The ids of the records so far, and 0.
class Ids {
 public:
  bool Add(uint64_t id) { return ids_.insert(id).second; }
  bool Has(uint64_t id) const { return ids_.contains(id); }

 private:
  absl::flat_hash_set<uint64_t> ids_ = {0};
};

// Returns the first kind of record with a bad reference, or null. Callers come before the frames
// and stacks that name them, which rules out cycles.
const char* FindBadReference(const Snapshot& s) {
  Ids modules, codes, frames, stacks, blocks;
  for (const Module& module : s.modules) {
    if (!modules.Add(module.id)) return "module";
  }
  for (const Code& code : s.codes) {
    if (!codes.Add(code.id)) return "code";
  }
  for (const Frame& f : s.frames) {
    if (!frames.Has(f.caller) || !modules.Has(f.module) || !codes.Has(f.code) || !frames.Add(f.id))
      return "frame";
  }
  for (const Stack& k : s.stacks) {
    if (!frames.Has(k.native) || !frames.Has(k.python) || !stacks.Has(k.origin) ||
        !stacks.Add(k.id))
      return "stack";
  }
  for (const Block& block : s.blocks) {
    if (!stacks.Has(block.stack) || block.kind > BlockKind::kArray || !blocks.Add(block.id))
      return "block";
  }
  for (const Fold& fold : s.folds) {
    if (!stacks.Has(fold.stack) || fold.ending > Ending::kExit) return "fold";
  }
  for (const Owner& owner : s.owners) {
    if (owner.role > Role::kInput) return "owner";
  }
  const auto is_whole = [&](const Card& card) { return stacks.Has(card.context_stack); };
  if (!std::all_of(s.cards.begin(), s.cards.end(), is_whole)) return "card";
  for (const Oom& oom : s.ooms) {
    if (!stacks.Has(oom.stack) || !std::all_of(oom.cards.begin(), oom.cards.end(), is_whole))
      return "out-of-memory";
  }
  for (const Node& node : s.nodes) {
    if (!modules.Has(node.module) || node.kind > NodeKind::kInterpreter) return "node";
  }
  for (const Edge& edge : s.edges) {
    if (edge.from >= s.nodes.size() || edge.to >= s.nodes.size()) return "edge";
  }
  for (const NodeName& name : s.node_names) {
    if (name.node >= s.nodes.size()) return "node name";
  }
  for (const EdgeName& name : s.edge_names) {
    if (name.edge >= s.edges.size()) return "edge name";
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<bool> ReadRecords(const std::string& path, FileKind kind,
                                 const RecordVisitor& visit) {
  const auto close = [](FILE* file) { fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(fopen(path.c_str(), "rbe"));
  if (!file) return Fault(path, std::strerror(errno));
  if (absl::Status status = ReadHeader(file.get(), path, kind); !status.ok()) return status;

  std::string payload;
  ChunkHeader header{};
  size_t size = fread(&header, 1, sizeof header, file.get());
  for (size_t offset = sizeof(FileHeader);; offset += sizeof(ChunkHeader) + payload.size()) {
    if (size != 0 && size != sizeof header) return CutShort(path);
    if (header.size == 0) return false;
    if (header.size > kMaxChunkBytes) return Fault(path, "the file is damaged at byte ", offset);
    payload.resize(Padded(header.size));
    if (fread(payload.data(), 1, payload.size(), file.get()) != payload.size()) {
      return CutShort(path);
    }
    std::string_view records(payload.data(), header.size);
    if (Checksum(records) != header.checksum) {
      return Fault(path, "the file is damaged: the checksum fails at byte ", offset);
    }
    while (!records.empty()) {
      uint8_t tag = 0;
      std::string_view body;
      if (!Decode(records, tag) || !Decode(records, body) || !visit(tag, body)) {
        return Fault(path, "the file is damaged: a malformed record follows byte ", offset);
      }
      if (tag == End::kTag) return true;
    }
    const uint32_t size_read = std::exchange(header, {}).size;
    size = fread(&header, 1, sizeof header, file.get());
    // A writer that still runs may have added to this chunk. What followed was then no header.
    ChunkHeader now{};
    if (pread(fileno(file.get()), &now, sizeof now, static_cast<off_t>(offset)) == sizeof now &&
        now.size != size_read) {
      return false;
    }
  }
}

absl::StatusOr<Snapshot> ReadSnapshot(const std::string& path) {
  Snapshot snapshot;
  const absl::StatusOr<bool> ended =
      ReadRecords(path, FileKind::kSnapshot, [&](uint8_t tag, std::string_view body) {
        if (tag == Process::kTag) return DecodeBody(body, snapshot.process);
        if (tag == SnapshotInfo::kTag) return DecodeBody(body, snapshot.info);
        return std::apply([&](auto&... list) { return (AppendIfMatches(tag, body, list) && ...); },
                          ListsOf(snapshot));
      });
  if (!ended.ok()) return ended.status();
  if (!*ended) return CutShort(path);
  if (const char* kind = FindBadReference(snapshot)) {
    return Fault(path, "the file is damaged: one ", kind, " record refers to nothing");
  }
  return snapshot;
}

absl::StatusOr<LogSummary> ReadLogSummary(const std::string& path) {
  LogSummary log;
  const absl::StatusOr<bool> ended =
      ReadRecords(path, FileKind::kLog, [&](uint8_t tag, std::string_view body) {
        if (tag == Process::kTag) return DecodeBody(body, log.process);
        if (tag == Fold::kTag) return DecodeAndPlace(body, log.folds);
        if (tag == Oom::kTag) return DecodeAndPlace(body, log.ooms);
        return AppendIfMatches(tag, body, log.notes);
      });
  if (!ended.ok()) return ended.status();
  log.is_complete = *ended;
  return log;
}

}  // namespace vramtrace::format
