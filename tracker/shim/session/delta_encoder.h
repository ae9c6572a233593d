// Cuts a fold's snapshot down to what has changed since the last one, which is its basis.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/common/format/brief.h"

namespace vramtrace::session {

class DeltaEncoder {
 public:
  // How many folds, from the first, the basis has in their final state.
  size_t final_folds() const { return final_folds_; }

  // Removes what the basis has from `snapshot`, which becomes the next basis. It must list the
  // folds beyond the final ones. The first snapshot has no basis, and stays whole.
  std::optional<format::Basis> Encode(format::Snapshot& snapshot);

 private:
  struct BlockDigest {
    uint64_t block = 0;
    uint64_t digest = 0;  // Of all that may change while it lives.
    bool operator==(const BlockDigest&) const = default;
  };

  static std::vector<BlockDigest> Digest(const format::Snapshot& snapshot);
  void NoteFolds(const format::Snapshot& snapshot);

  std::string file_;
  uint64_t time_ = 0;
  size_t final_folds_ = 0;
  size_t notes_ = 0;
  std::vector<BlockDigest> blocks_;  // In id order.
  std::vector<bool> stacks_;         // By id.
  std::vector<bool> frames_;
};

}  // namespace vramtrace::session
