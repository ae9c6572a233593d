// What a program does after its loop over found folds belongs to no fold. This keeps enough of it
// for the report to say that memory rose there. Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::session {

class Aftermath {
 public:
  Aftermath() = default;
  // `late` is the part of the fold's live bytes that was allocated after it.
  Aftermath(const format::Fold& last, const std::map<format::Device, uint64_t>& late);

  void AddStep(uint64_t live_bytes);

  // Sentences for the report, given the blocks at the end of the run.
  std::vector<std::string> Notes(const std::vector<format::Block>& blocks) const;

 private:
  std::map<format::Device, uint64_t> after_fold_;
  uint64_t steps_ = 0;
  uint64_t at_second_step_ = 0;  // The first makes the gradients and the optimizer's state.
  uint64_t at_last_step_ = 0;
};

}  // namespace vramtrace::session
