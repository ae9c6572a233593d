// The variables that a loop over folds assigns anew in each pass. They still hold the last fold's
// model as the next is built, and after the loop, but they never hold more than one.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/folds/place.h"

namespace vramtrace::folds {

class LoopVariables {
 public:
  // Those of the loop, and of the loops around it. The calls beneath it belong to one pass whole.
  LoopVariables(const Place& place, const Loop& loop);

  // Sets Edge::is_loop_variable.
  void Mark(format::Snapshot& snapshot) const;

  // Call after Mark. A variable that holds an earlier fold's blocks and none of `fold`'s, as the
  // best model so far does, is a holder. `first_block` is the first fold's.
  void UnmarkKeepers(format::Snapshot& snapshot, uint64_t first_block,
                     const format::Fold& fold) const;

 private:
  struct Scope {
    std::shared_ptr<const Flow> flow;
    std::string globals;
    bool is_whole = false;
    std::vector<Variable> variables;
    size_t position = 0;
  };

  std::vector<Scope> scopes_;
  bool is_native_ = false;
};

// On each device, the bytes of the blocks in [first_block, end_block) that Python holds through the
// marked edges alone. The command judges the graph with more care; this is for the running totals.
std::map<format::Device, uint64_t> BytesInLoopVariables(const format::Snapshot& snapshot,
                                                        uint64_t first_block, uint64_t end_block);

}  // namespace vramtrace::folds
