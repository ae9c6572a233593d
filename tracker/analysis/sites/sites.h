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

namespace vramtrace::analysis {

// The line that a stack is attributed to.
struct Origin {
  SourceFrame site;
  std::string key;           // The same on any machine. Empty for no stack.
  std::string_view library;  // Such as "cuBLAS workspaces", if C++ frames show that.
};

struct SiteGroup {
  const Origin* origin = nullptr;
  uint64_t bytes = 0;
  std::vector<const torch_snapshot::Life*> blocks;
  const Origin* moved_from = nullptr;  // In a diff, where an edit may have moved it from.
};

void SortBySize(std::vector<SiteGroup>& groups);  // Largest first.

class Sites {
 public:
  explicit Sites(const torch_snapshot::Stacks& stacks)
      : stacks_(stacks), by_stack_(stacks.size()) {}

  const torch_snapshot::Stacks& stacks() const { return stacks_; }
  format::Role RoleOf(const torch_snapshot::Life& block);

  // Largest first. Segments are left out.
  std::vector<SiteGroup> Group(std::span<const torch_snapshot::Life* const> lives);

  // The sites that keep the most free memory in segments of the default pool, given each segment's
  // oldest block and what is free in it.
  std::vector<Pin> Pins(std::span<const std::pair<const torch_snapshot::Life*, uint64_t>> segments);

 private:
  struct Known {
    const Origin* origin = nullptr;  // The first with its key and file.
    format::Role role = format::Role::kUnknown;
  };
  Known Of(uint32_t stack);

  const torch_snapshot::Stacks& stacks_;
  std::vector<Known> by_stack_;
  absl::node_hash_map<std::pair<std::string, std::string>, Origin> by_place_;
};

}  // namespace vramtrace::analysis
