// Sorts blocks by the line that made them, which is all that a snapshot knows of their causes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "tracker/analysis/result/pressure.h"
#include "tracker/read/torch_snapshot/history.h"

namespace vramtrace::torch_snapshot {

struct SiteGroup {
  const Stacks::Origin* origin = nullptr;
  uint64_t bytes = 0;
  std::vector<const Life*> blocks;
  const Stacks::Origin* moved_from = nullptr;  // In a diff, where an edit may have moved it from.
};

void SortBySize(std::vector<SiteGroup>& groups);  // Largest first.

class Sites {
 public:
  explicit Sites(const Stacks& stacks) : stacks_(stacks), by_stack_(stacks.size()) {}

  const Stacks& stacks() const { return stacks_; }
  format::Role RoleOf(const Life& block);

  // Largest first. Segments are left out.
  std::vector<SiteGroup> Group(std::span<const Life* const> lives);

  // The sites that keep the most free memory in segments of the default pool, given each segment's
  // oldest block and what is free in it.
  std::vector<analysis::Pin> Pins(std::span<const std::pair<const Life*, uint64_t>> segments);

 private:
  struct Known {
    const Stacks::Origin* origin = nullptr;  // The first with its key and file.
    format::Role role = format::Role::kUnknown;
  };
  Known Of(uint32_t stack);

  const Stacks& stacks_;
  std::vector<Known> by_stack_;
  absl::flat_hash_map<std::pair<uint32_t, std::string_view>, const Stacks::Origin*> by_frame_;
  absl::node_hash_map<std::pair<std::string, std::string>, Stacks::Origin> by_place_;
};

}  // namespace vramtrace::torch_snapshot
