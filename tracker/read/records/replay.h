// A process's state at any point in its log, rebuilt from the records up to there.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/common/format/timeline.h"

namespace vramtrace::format {

// Whatever the records say, every id that it hands out refers to something: one that would not is
// replaced by 0.
class LogState {
 public:
  // Takes the log's next record, and returns false if it is malformed. To read a whole log:
  //   ReadRecords(path, FileKind::kLog, std::bind_front(&LogState::Apply, &state))
  bool Apply(uint8_t tag, std::string_view body);

  const Process& process() const { return process_; }
  const std::vector<Fold>& folds() const { return folds_; }  // All that have begun.
  const std::vector<Note>& notes() const { return notes_; }
  const std::vector<Oom>& ooms() const { return ooms_; }  // In id order.
  const std::map<Device, Card>& cards() const { return cards_; }
  const absl::flat_hash_map<uint32_t, Code>& codes() const { return codes_; }
  // Each device's `live`, and a `peak` that may count a segment in the moment before it was known.
  const std::vector<Usage>& usage() const { return usage_; }

  uint64_t time() const { return time_; }            // Of the latest record that has one.
  uint64_t end_block() const { return end_block_; }  // Every block so far has a lower id.
  bool has_ended() const { return has_ended_; }      // The process exited.
  // Why the tracker stopped before the process did, or empty.
  const std::string& failure() const { return failure_; }
  const Thinned& thinned() const { return thinned_; }  // All zeros unless the log was.
  // Some record referred to a stack, or a part of one, that the log lacks.
  bool has_gaps() const { return has_gaps_; }

  // In id order, segments included.
  std::vector<Block> LiveBlocks() const;

  // It has no holder graph, pools or OOMs, and only the stacks that its blocks, folds, cards and
  // `extra_stacks` need. To add an Oom, name its stack and its cards' there.
  Snapshot ToSnapshot(std::span<const uint32_t> extra_stacks = {}) const;
  // The same with other blocks, in id order.
  Snapshot SnapshotOf(std::vector<Block> blocks, std::span<const uint32_t> extra_stacks = {}) const;

  // Each gives null if there is none. The first two are for live blocks.
  const Block* FindBlock(uint64_t id) const { return Find(blocks_, id); }
  const Owner* FindOwner(uint64_t block) const { return Find(owners_, block); }
  const Stack* FindStack(uint32_t id) const { return Find(stacks_, id); }

 private:
  template <class T>
  using ById = absl::flat_hash_map<uint32_t, T>;

  template <class Map>
  static const typename Map::mapped_type* Find(const Map& map, typename Map::key_type id) {
    const auto found = map.find(id);
    return found != map.end() ? &found->second : nullptr;
  }

  template <class T>
  bool Take(std::string_view body);
  bool TakeEvent(uint8_t tag, std::string_view body);
  bool Add(Process process);
  bool Add(Module module);
  bool Add(Code code);
  bool Add(Frame frame);
  bool Add(Stack stack);
  bool Add(Block block);
  bool Add(Free free);
  bool Add(Fold fold);
  bool Add(Note note);
  bool Add(End end);
  bool Add(Stopped stopped);
  bool Add(Owner owner);
  bool Add(Card card);
  bool Add(Oom oom);
  bool Add(const Sample& sample);
  bool Add(Thinned thinned);
  Usage& UsageOn(Device device);

  void Count(const Block& block, bool is_added);
  template <class T>
  void Mend(uint32_t& id, const ById<T>& known);

  Process process_;
  std::vector<Fold> folds_;
  std::vector<Note> notes_;
  std::vector<Oom> ooms_;
  std::map<Device, Card> cards_;
  std::vector<Usage> usage_;
  ById<Module> modules_;
  ById<Code> codes_;
  ById<Frame> frames_;
  ById<uint32_t> depths_;  // Of frames.
  ById<Stack> stacks_;
  absl::flat_hash_map<uint64_t, Block> blocks_;
  absl::flat_hash_map<uint64_t, Owner> owners_;
  uint32_t dense_stacks_ = 0;  // Every stack up to this id is known.
  uint64_t live_ = 0;          // Of all blocks and segments.
  uint64_t time_ = 0;
  uint64_t end_block_ = 1;
  bool has_ended_ = false;
  std::string failure_;

  Thinned thinned_;
  bool has_gaps_ = false;
};

// Each puts a record in its place, or over an earlier one with its id. False if the id cannot be.
bool Place(Fold fold, std::vector<Fold>& folds);
bool Place(Oom oom, std::vector<Oom>& ooms);

}  // namespace vramtrace::format
