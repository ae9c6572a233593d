// Gives each distinct module, code, frame and stack one id. Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/runtime/hash.h"
#include "tracker/shim/runtime/word_map.h"
#include "tracker/shim/stack/capture.h"

namespace vramtrace::stack {

class StackTable {
 public:
  // The id of a stack that was interned with this hash, or 0.
  uint32_t Find(uint64_t hash) {
    const uint32_t* found = by_hash_.Find(hash);
    return found != nullptr ? *found : 0;
  }

  // Whether a module has been unloaded, so that an old hash may stand for another stack.
  bool IsOutdatedBy(const DescribedStack& described) const {
    return described.modules->unloads > unloads_;
  }

  uint32_t Intern(uint64_t hash, const DescribedStack& described);
  uint32_t InternModule(const format::Module& module);

  uint32_t size() const { return stacks_.size(); }
  // A stack's innermost Python frame, or else its native one. The interpreter's own native calls
  // change as it warms up.
  uint32_t SiteOf(uint32_t id) const {
    if (id == 0) return 0;
    return stacks_[id - 1].python != 0 ? stacks_[id - 1].python : stacks_[id - 1].native;
  }

  // Each comes after those that it refers to.
  template <class Visit>
  void ForEachRecord(const Visit& visit) const {
    for (const format::Module& module : modules_) visit(module);
    for (const format::Code& code : codes_) visit(code);
    for (const format::Frame& frame : frames_) visit(frame);
    for (const format::Stack& stack : stacks_) visit(stack);
  }

  // The encoded records that were made since the last call, for the log.
  std::vector<std::string> TakeNewRecords() { return std::move(new_records_); }

  // Copies the stacks that the snapshot names into it, with all that they refer to.
  void Export(format::Snapshot& snapshot) const;
  // The same for the modules of its frames and nodes.
  void ExportModules(format::Snapshot& snapshot) const;

 private:
  using FrameKey = std::tuple<uint32_t, uint32_t, uint32_t, uint64_t, bool>;
  struct FrameHash {
    size_t operator()(const FrameKey& key) const {
      return std::apply(
          [](auto... field) {
            uint64_t hash = 0;
            return ((hash = Mix(hash, field)), ...);
          },
          key);
    }
  };

  template <class Record, class Index>
  uint32_t Add(Record record, const typename Index::key_type& key, Index& index,
               std::vector<Record>& records);
  uint32_t InternFrame(const format::Frame& frame);
  uint32_t InternNative(const DescribedStack& described);
  uint32_t InternPython(const PythonStack& python);

  // The record with id N is at N - 1.
  std::vector<format::Module> modules_;
  std::vector<format::Code> codes_;
  std::vector<format::Frame> frames_;
  std::vector<format::Stack> stacks_;
  std::unordered_map<std::string, uint32_t> module_ids_;
  std::unordered_map<std::string, uint32_t> code_ids_;
  std::unordered_map<FrameKey, uint32_t, FrameHash> frame_ids_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, std::string, std::string>, uint32_t> stack_ids_;

  // Caches, which hold only while no module is unloaded.
  WordMap<uint32_t> by_hash_;
  std::unordered_map<uintptr_t, uint32_t> module_at_;
  uint64_t unloads_ = 0;

  std::vector<std::string> new_records_;
};

}  // namespace vramtrace::stack
