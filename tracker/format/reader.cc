#include "tracker/format/reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/format/brief_reader.h"
#include "tracker/format/replay.h"

namespace vramtrace::format {
namespace {

// Far above what a writer makes, so that a damaged size cannot exhaust memory.
constexpr uint32_t kMaxChunkBytes = 64 << 20;

struct Close {
  void operator()(FILE* file) const { fclose(file); }
};
using File = std::unique_ptr<FILE, Close>;

File Open(const std::string& path) { return File(fopen(path.c_str(), "rbe")); }

bool ReadAt(const File& file, size_t offset, void* bytes, size_t size) {
  return std::cmp_equal(pread(fileno(file.get()), bytes, size, static_cast<off_t>(offset)), size);
}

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

// A log's record is written first and then committed to its chunk. In between, and for good if the
// writer is killed there, it lies where the next chunk's header would. Only zeros follow it.
bool IsUncommittedRecord(const File& file, size_t offset) {
  constexpr size_t kLeastAllowed = 256;  // A record's length may be among the bytes that it lacks.
  std::string bytes(kLeastAllowed, '\0');
  if (!ReadAt(file, offset, bytes.data(), 8)) return false;
  std::string_view start = std::string_view(bytes).substr(1);
  size_t length = 0;
  if (bytes[0] == 0 || !Decode(start, length) || length > kMaxChunkBytes) length = 0;
  offset += std::max(length + 8, kLeastAllowed);
  bytes.resize(64 << 10);
  for (;;) {
    const ssize_t count =
        pread(fileno(file.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0) return count == 0;
    if (std::string_view(bytes.data(), count).find_first_not_of('\0') != std::string::npos)
      return false;
    offset += count;
  }
}

// Whether the data stops with the chunk at `offset`, which had `size`, though something follows it.
bool IsLastSoFar(const File& file, const std::string& path, size_t offset, uint32_t size) {
  if (!SeemsComplete(path) && IsUncommittedRecord(file, offset + sizeof(ChunkHeader) + size))
    return true;
  ChunkHeader now{};
  return ReadAt(file, offset, &now, sizeof now) && now.size != size;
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
  const File file = Open(path);
  if (!file) return Fault(path, std::strerror(errno));
  if (absl::Status status = ReadHeader(file.get(), path, kind); !status.ok()) return status;

  std::string payload;
  ChunkHeader header{};
  size_t last_offset = 0;
  uint32_t last_size = 0;
  const auto unless_last = [&](absl::Status fault) -> absl::StatusOr<bool> {
    if (kind == FileKind::kLog && last_size != 0 && IsLastSoFar(file, path, last_offset, last_size))
      return false;
    return fault;
  };
  for (size_t offset = sizeof(FileHeader);; offset += sizeof(ChunkHeader) + payload.size()) {
    const size_t size = fread(&header, 1, sizeof header, file.get());
    if (size != 0 && size != sizeof header) return CutShort(path);
    if (size == 0 || header.size == 0) return false;
    if (header.size > kMaxChunkBytes)
      return unless_last(Fault(path, "the file is damaged at byte ", offset));
    payload.resize(Padded(header.size));
    if (fread(payload.data(), 1, payload.size(), file.get()) != payload.size())
      return unless_last(CutShort(path));
    std::string_view records(payload.data(), header.size);
    if (Checksum(records) != header.checksum)
      return unless_last(Fault(path, "the file is damaged: the checksum fails at byte ", offset));
    while (!records.empty()) {
      uint8_t tag = 0;
      std::string_view body;
      if (!Decode(records, tag) || !Decode(records, body) || !visit(tag, body)) {
        return Fault(path, "the file is damaged: a malformed record follows byte ", offset);
      }
      if (tag == End::kTag) return true;
    }
    last_offset = offset;
    last_size = header.size;
  }
}

absl::StatusOr<SnapshotFile> ReadSnapshotFile(const std::string& path) {
  SnapshotFile file;
  Snapshot& snapshot = file.contents;
  const absl::StatusOr<bool> ended =
      ReadRecords(path, FileKind::kSnapshot, [&](uint8_t tag, std::string_view body) {
        if (tag == Process::kTag) return DecodeBody(body, snapshot.process);
        if (tag == SnapshotInfo::kTag) return DecodeBody(body, snapshot.info);
        if (tag == Basis::kTag) return DecodeBody(body, file.basis.emplace());
        return std::apply([&](auto&... list) { return (AppendIfMatches(tag, body, list) && ...); },
                          ListsOf(snapshot));
      });
  if (!ended.ok()) return ended.status();
  if (!*ended) return CutShort(path);
  return file;
}

absl::StatusOr<Snapshot> ReadSnapshot(const std::string& path) {
  absl::StatusOr<Snapshot> snapshot = AssembleSnapshot(path);
  if (const char* kind = snapshot.ok() ? FindBadReference(*snapshot) : nullptr) {
    return Fault(path, "the file is damaged: one ", kind, " record refers to nothing");
  }
  return snapshot;
}

absl::StatusOr<LogSummary> ReadLogSummary(const std::string& path) {
  LogSummary log;
  const absl::StatusOr<bool> ended =
      ReadRecords(path, FileKind::kLog, [&](uint8_t tag, std::string_view body) {
        if (tag == Block::kTag || tag == Free::kTag) return true;
        if (tag == Process::kTag) return DecodeBody(body, log.process);
        if (tag == Fold::kTag) return DecodeAndPlace(body, log.folds);
        if (tag == Oom::kTag) return DecodeAndPlace(body, log.ooms);
        return AppendIfMatches(tag, body, log.notes) && AppendIfMatches(tag, body, log.codes);
      });
  if (!ended.ok()) return ended.status();
  log.is_complete = *ended;
  return log;
}

absl::StatusOr<Process> ReadLogProcess(const std::string& path) {
  std::optional<Process> process;
  const absl::StatusOr<bool> read =
      ReadRecords(path, FileKind::kLog, [&](uint8_t tag, std::string_view body) {
        if (Process first; tag == Process::kTag && DecodeBody(body, first)) process = first;
        return false;
      });
  if (process) return *process;
  return read.ok() ? CutShort(path) : read.status();
}

bool SeemsComplete(const std::string& path) {
  // Until the process exits, its log ends with the zeros of the space that was set aside.
  const File file = Open(path);
  uint64_t last = 0;
  return file && fseek(file.get(), -8, SEEK_END) == 0 && fread(&last, 8, 1, file.get()) == 1 &&
         last != 0;
}

absl::Status LogTail::Advance(const RecordVisitor& visit) {
  const File file = Open(path_);
  if (!file) return Fault(path_, std::strerror(errno));
  ChunkHeader first{};
  ReadAt(file, sizeof(FileHeader), &first, sizeof first);
  if (chunk_offset_ == 0 || first.size != first_.size || first.checksum != first_.checksum) {
    first_ = first;
    seen_ = {};
    chunk_offset_ = 0;
    if (absl::Status status = ReadHeader(file.get(), path_, FileKind::kLog); !status.ok())
      return status;
    chunk_offset_ = sizeof(FileHeader);
  }
  for (std::string added;;) {
    // What follows a chunk is the next one's header only if the chunk has not grown, even after
    // that was read.
    const size_t next_offset = chunk_offset_ + sizeof(ChunkHeader) + Padded(seen_.size);
    ChunkHeader next{};
    ChunkHeader header{};
    if (!ReadAt(file, next_offset, &next, sizeof next)) next = {};
    if (!ReadAt(file, chunk_offset_, &header, sizeof header)) return CutShort(path_);
    size_t offset = chunk_offset_;
    ChunkHeader seen = seen_;
    if (header.size == seen.size) {
      if (header.size == 0 || next.size == 0) return absl::OkStatus();
      offset = next_offset;
      header = next;
      seen = {};
    }
    const bool is_sane = header.size > seen.size && header.size <= kMaxChunkBytes;
    added.resize(is_sane ? header.size - seen.size : 0);
    if (!is_sane || !ReadAt(file, offset + sizeof header + seen.size, added.data(), added.size()) ||
        Checksum(added, seen.checksum) != header.checksum) {
      if (offset != chunk_offset_ && IsLastSoFar(file, path_, chunk_offset_, seen_.size))
        return absl::OkStatus();
      return Fault(path_, "the file is damaged: the checksum fails at byte ", offset);
    }
    chunk_offset_ = offset;
    seen_ = header;
    for (std::string_view records = added; !records.empty();) {
      uint8_t tag = 0;
      std::string_view body;
      if (!Decode(records, tag) || !Decode(records, body) || !visit(tag, body))
        return Fault(path_, "the file is damaged: a malformed record follows byte ", chunk_offset_);
    }
  }
}

}  // namespace vramtrace::format
