// Keeps the slices and their stacks, in memory and in a file. Once there are too many, neighbours
// are joined and the file is written anew, so both stay small however long the run. Not
// thread-safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tracker/common/format/slices.h"
#include "tracker/shim/recorder/event_log.h"
#include "tracker/shim/stack/stack_table.h"

namespace vramtrace::timing {

class SliceLog {
 public:
  static constexpr size_t kMostSlices = 4096;

  // Until it has a folder, it keeps everything in memory. Failures throw std::system_error.
  void Open(const std::string& folder);
  bool is_open() const { return log_ != nullptr; }

  // `describe` is called only for a hash that is new. Returns 0 once there are too many stacks.
  template <class Describe>
  uint32_t StackId(uint64_t hash, const Describe& describe) {
    const uint32_t known = stacks_.Find(hash);
    return known != 0 || stacks_.size() >= kMostStacks ? known : Intern(hash, describe());
  }

  void Add(format::Slice slice);
  void AddNote(const std::string& text);

  void Close();
  void Remove();

 private:
  static constexpr size_t kMostStacks = 8192;

  uint32_t Intern(uint64_t hash, const stack::DescribedStack& described);
  void Join();
  void Rewrite(const std::string& path);

  std::unique_ptr<recorder::EventLog> log_;
  stack::StackTable stacks_;
  std::vector<format::Slice> slices_;
  std::vector<format::Note> notes_;
  Time grain_ = 100 * kMillisecond;  // How long a joined slice may be.
};

}  // namespace vramtrace::timing
