// Groups all the blocks that a trace ever had by device, stack, owner and finding, for charts.
// Unlike Sites it keeps no blocks, and its size does not depend on the number of events.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "tracker/analysis/result/result.h"
#include "tracker/analysis/sites/call_tree.h"
#include "tracker/analysis/sites/timeline.h"

namespace vramtrace::analysis {

// The finding that has each block, by the block's id.
using FindingsByBlock = absl::flat_hash_map<uint64_t, const Finding*>;
FindingsByBlock MapBlocksToFindings(const ProcessResult& process);

struct BlockGroup {
  const Finding* finding = nullptr;
  bool is_older = false;      // Than the first fold.
  bool is_remainder = false;  // It stands for many small stacks, which there was no room to name.
  std::string owner;          // Such as "Net: weights", a library's cache, or else the site.
  uint32_t node = 0;          // These two are in the call tree.
  uint32_t site = 0;
  uint64_t peaks = 0;  // The sum of its stacks' peaks.
  uint64_t live = 0;   // At the end.
};

struct DeviceGroups {
  std::vector<BlockGroup> groups;
  MemoryLevel level;  // At the end.
};

class BlockGrouper {
 public:
  BlockGrouper(trace::Trace& trace, const FindingsByBlock& findings);

  // Replays the trace, and names its largest stacks in `tree`, until there are `most` groups.
  absl::Status Run(size_t most, CallTree& tree);

  const std::map<format::Device, DeviceGroups>& devices() const { return devices_; }

  // The place of a block that is no segment among its device's groups.
  uint32_t Of(const format::Block& block) { return TallyOf(block).group; }

 private:
  // A device, a stack, a noted owner, a finding, and whether it is older than the first fold.
  using Key = std::tuple<format::Device, uint32_t, uint32_t, const Finding*, bool>;
  struct Tally {
    uint64_t live = 0;
    uint64_t peak = 0;
    uint64_t first_block = 0;
    uint32_t group = 0;
  };

  Tally& TallyOf(const format::Block& block);
  BlockGroup Describe(const Key& key, bool is_named, CallTree& tree);

  trace::Trace& trace_;
  const FindingsByBlock& findings_;
  uint64_t first_of_folds_ = 0;
  absl::flat_hash_map<Key, Tally> tallies_;
  absl::flat_hash_map<std::pair<std::string, format::Role>, uint32_t> owner_ids_;
  std::vector<std::pair<std::string, format::Role>> owners_ = {{}};
  std::map<format::Device, DeviceGroups> devices_;
};

}  // namespace vramtrace::analysis
