#include "tests/driver/snapshots.h"

#include <vramtrace/vramtrace.h>

#include <stdexcept>

#include "tracker/read/records/reader.h"

namespace vramtrace {

void format::PrintTo(const Block& block, std::ostream* out) {
  *out << block.size << " bytes of kind " << static_cast<int>(block.kind) << " on "
       << DeviceName(block.device) << " in pool " << block.pool;
}

namespace test {

using format::Block;

format::Snapshot Now() {
  absl::StatusOr<format::Snapshot> snapshot = format::ReadSnapshot(Snapshot());
  if (!snapshot.ok()) throw std::runtime_error(snapshot.status().ToString());
  return *std::move(snapshot);
}

std::optional<Block> BlockAt(uint64_t address) {
  std::optional<Block> found;
  for (const Block& block : Now().blocks) {
    if (block.address == address && !(found && block.is_segment)) found = block;
  }
  return found;
}

std::optional<format::Pool> PoolOfBlockAt(uint64_t address) {
  const uint32_t id = BlockAt(address).value().pool;
  for (const format::Pool& pool : Now().pools) {
    if (pool.id == id) return pool;
  }
  return std::nullopt;
}

bool HasNote(const std::string& text) {
  for (const format::Note& note : Now().notes) {
    if (note.text.find(text) != std::string::npos) return true;
  }
  return false;
}

testing::Matcher<std::optional<Block>> IsBlock(format::BlockKind kind, uint64_t size,
                                               format::Device device) {
  using testing::Field;
  return testing::Optional(testing::AllOf(Field("kind", &Block::kind, kind),
                                          Field("size", &Block::size, size),
                                          Field("device", &Block::device, device)));
}

}  // namespace test
}  // namespace vramtrace
