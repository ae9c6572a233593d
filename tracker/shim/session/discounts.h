// What the loop's own variables hold is taken off each found fold's live bytes. Only the fold's
// holder graph tells how much that is, and a copy of the process may still be searching for it.
// Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tracker/common/format/records.h"
#include "tracker/shim/session/pending.h"

namespace vramtrace::session {

class Discounts {
 public:
  using Bytes = std::map<format::Device, uint64_t>;

  // As the answer of a fold's snapshot.
  static std::string Encode(const Bytes& discount);
  static format::Fold Apply(const Bytes& discount, format::Fold fold);

  // With the latest discount that is known, which also serves a fold that has no graph.
  format::Fold Estimate(const format::Fold& fold) const { return Apply(latest_, fold); }

  // `fold` has its whole live bytes. `snapshot` is null if it has none.
  void Add(const format::Fold& fold, std::shared_ptr<PendingSnapshot> snapshot);

  // Returns, in order, the folds whose discounts have become known.
  std::vector<format::Fold> Settle(bool may_wait);
  bool is_settled() const { return unsettled_.empty(); }

 private:
  std::deque<std::pair<format::Fold, std::shared_ptr<PendingSnapshot>>> unsettled_;
  Bytes latest_;
};

}  // namespace vramtrace::session
