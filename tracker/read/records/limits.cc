#include "tracker/read/records/limits.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "tracker/common/format/brief.h"

namespace vramtrace::format {
namespace {

constexpr size_t kMaxRecordBytes = 1 << 20;

void Tame(int64_t& bytes, uint64_t most = kMaxBlockBytes) {
  if (static_cast<uint64_t>(bytes) > most) bytes = -1;
}

}  // namespace

bool IsTooLong(uint8_t tag, size_t body_size) {
  return body_size > kMaxRecordBytes &&
         (tag == Fold::kTag || tag == Card::kTag || tag == Oom::kTag || tag == Location::kTag);
}

void Tame(Card& card) {
  for (int64_t* bytes : {&card.total, &card.free, &card.own}) Tame(*bytes);
  if (card.context > kMaxBlockBytes) card.context = 0;
  uint64_t sum = 0;
  for (Neighbour& neighbour : card.neighbours) {
    if (neighbour.bytes > kMaxBlockBytes - sum) neighbour.bytes = 0;
    sum += neighbour.bytes;
  }
}

void Tame(Oom& oom) {
  for (int64_t* bytes : {&oom.total, &oom.free}) Tame(*bytes, kMaxLiveBytes);
  for (Card& card : oom.cards) Tame(card);
}

void Tame(Pool& pool) {
  for (int64_t* bytes : {&pool.used, &pool.reserved}) Tame(*bytes);
}

std::string ApplyLimits(Snapshot& snapshot) {
  for (Card& card : snapshot.cards) Tame(card);
  for (Oom& oom : snapshot.ooms) Tame(oom);
  uint64_t live = 0;
  for (Pool& pool : snapshot.pools) {
    Tame(pool);
    live += std::max<int64_t>({pool.used, pool.reserved, 0});
    if (live > kMaxLiveBytes) return "its pools take over 64 PiB";
  }
  for (const Block& block : snapshot.blocks) {
    if (block.size > kMaxBlockBytes) return "a block takes over 256 TiB";
    live += block.size;
    if (live > kMaxLiveBytes) return "its blocks take over 64 PiB";
  }
  absl::flat_hash_map<uint32_t, uint32_t> depths;
  for (const Frame& frame : snapshot.frames) {
    const uint32_t depth = depths[frame.caller] + 1;
    if (depth > kMaxFrames) return absl::StrCat("a stack has over ", kMaxFrames, " frames");
    depths[frame.id] = depth;
  }
  return "";
}

}  // namespace vramtrace::format
