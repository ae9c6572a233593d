#include "tracker/common/format/brief.h"
#include "tracker/common/format/chunk.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {

int WriteSnapshot(const Snapshot& snapshot, const std::string& path) {
  return WriteSnapshot(snapshot, nullptr, path);
}

int WriteSnapshot(const Snapshot& snapshot, const Basis* basis, const std::string& path) {
  constexpr size_t kChunkBytes = 64 << 10;
  std::string file = EncodeHeader(FileKind::kSnapshot, basis != nullptr ? 2 : 1);
  std::string payload;
  const auto add_all = [&](const auto& records) {
    for (const auto& record : records) {
      Encode(record, payload);
      if (payload.size() < kChunkBytes) continue;
      AppendChunk(payload, file);
      payload.clear();
    }
  };
  Encode(snapshot.process, payload);
  Encode(snapshot.info, payload);
  if (basis != nullptr) Encode(*basis, payload);
  std::apply([&](const auto&... list) { (add_all(list), ...); }, ListsOf(snapshot));
  Encode(End{snapshot.info.time}, payload);
  AppendChunk(payload, file);
  return WriteWholeFile(file, path);
}

}  // namespace vramtrace::format
