#include "tracker/shim/session/delta_encoder.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>

#include "tracker/shim/runtime/hash.h"

namespace vramtrace::session {
namespace {

template <class T>
void MixInto(uint64_t& digest, const T& value) {
  digest = (digest ^ std::hash<T>()(value)) * kHashMultiplier;
  digest ^= digest >> 32;
}

// Returns whether it had been written before.
bool MarkWritten(uint32_t id, std::vector<bool>& known) {
  if (id >= known.size()) known.resize(id + 1);
  const bool was_known = known[id];
  known[id] = true;
  return was_known;
}

}  // namespace

std::vector<DeltaEncoder::BlockDigest> DeltaEncoder::Digest(const format::Snapshot& snapshot) {
  std::vector<BlockDigest> blocks;
  blocks.reserve(snapshot.blocks.size());
  const auto mix_all = [](uint64_t& digest, const auto& record) {
    std::apply([&](const auto&... field) { (MixInto(digest, field), ...); }, record.Fields());
  };
  for (const format::Block& block : snapshot.blocks)
    mix_all(blocks.emplace_back(BlockDigest{block.id}).digest, block);
  for (const format::Owner& owner : snapshot.owners) {
    const auto known = std::partition_point(
        blocks.begin(), blocks.end(), [&](const BlockDigest& k) { return k.block < owner.block; });
    if (known != blocks.end() && known->block == owner.block) mix_all(known->digest, owner);
  }
  return blocks;
}

void DeltaEncoder::NoteFolds(const format::Snapshot& snapshot) {
  const std::vector<format::Fold>& folds = snapshot.folds;
  const auto open =
      std::find_if(folds.begin(), folds.end(), [](auto& fold) { return !fold.has_ended(); });
  final_folds_ = open != folds.end() ? open->id - 1 : folds.back().id;
  file_ = folds.at(snapshot.info.fold - folds.front().id).snapshot;
  time_ = snapshot.info.time;
  notes_ = snapshot.notes.size();
}

std::optional<format::Basis> DeltaEncoder::Encode(format::Snapshot& snapshot) {
  format::Basis basis{file_, time_};
  const auto old_notes = static_cast<std::ptrdiff_t>(std::min(notes_, snapshot.notes.size()));
  NoteFolds(snapshot);
  snapshot.notes.erase(snapshot.notes.begin(), snapshot.notes.begin() + old_notes);

  const std::vector<BlockDigest> before = std::exchange(blocks_, Digest(snapshot));
  std::vector<format::Block> changed;
  auto old = before.begin();
  for (size_t i = 0; i < blocks_.size(); ++i) {
    for (; old != before.end() && old->block < blocks_[i].block; ++old)
      basis.freed_blocks.push_back(old->block);
    const bool is_old = old != before.end() && old->block == blocks_[i].block;
    if (!is_old || *old != blocks_[i]) changed.push_back(snapshot.blocks[i]);
    if (is_old) ++old;
  }
  for (; old != before.end(); ++old) basis.freed_blocks.push_back(old->block);
  std::erase_if(snapshot.owners, [&](const format::Owner& owner) {
    return !std::binary_search(changed.begin(), changed.end(), format::Block{.id = owner.block},
                               [](auto& a, auto& b) { return a.id < b.id; });
  });
  snapshot.blocks = std::move(changed);

  std::erase_if(snapshot.stacks, [&](auto& stack) { return MarkWritten(stack.id, stacks_); });
  std::erase_if(snapshot.frames, [&](auto& frame) { return MarkWritten(frame.id, frames_); });
  // Only frames have names to look up.
  snapshot.info.is_resolved = snapshot.frames.empty();
  if (snapshot.frames.empty()) snapshot.codes.clear();
  return basis.file.empty() ? std::nullopt : std::optional(std::move(basis));
}

}  // namespace vramtrace::session
