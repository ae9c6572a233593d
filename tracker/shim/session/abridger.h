// Remembers what the last fold's file describes, so that the next may have only the changes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/common/format/brief.h"

namespace vramtrace::session {

class Abridger {
 public:
  // How many folds, from the first, the basis has in their final state.
  size_t settled_folds() const { return settled_folds_; }

  // Makes `snapshot` the next basis. It must list the folds beyond the settled ones. The first has
  // no basis, and stays whole.
  std::optional<format::Basis> Abridge(format::Snapshot& snapshot);

 private:
  struct Known {
    uint64_t block = 0;
    uint64_t digest = 0;  // Of all that may change while it lives.
    bool operator==(const Known&) const = default;
  };

  static std::vector<Known> Digest(const format::Snapshot& snapshot);
  void NoteFolds(const format::Snapshot& snapshot);

  std::string file_;
  uint64_t time_ = 0;
  size_t settled_folds_ = 0;
  size_t notes_ = 0;
  std::vector<Known> blocks_;  // In id order.
  std::vector<bool> stacks_;   // By id.
  std::vector<bool> frames_;
};

}  // namespace vramtrace::session
