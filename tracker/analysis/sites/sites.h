// Groups a trace's blocks by site, which is the line that allocated them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "tracker/analysis/allocator/segments.h"
#include "tracker/analysis/result/pressure.h"
#include "tracker/read/trace/trace.h"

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
  std::vector<const format::Block*> blocks;
  const Origin* moved_from = nullptr;  // In a diff, where an edit may have moved it from.
};

void SortBySize(std::vector<SiteGroup>& groups);  // Largest first.

// Of equal sums, the lower name comes first.
std::vector<std::pair<std::string, uint64_t>> LargestFirst(
    const std::map<std::string, uint64_t>& sums);

class Sites {
 public:
  explicit Sites(trace::Trace& trace) : trace_(trace) {}

  trace::Trace& trace() { return trace_; }
  format::Role RoleOf(const format::Block& block);

  // Largest first. Segments are left out. The groups point into `blocks`.
  std::vector<SiteGroup> Group(std::span<const format::Block> blocks);

  // The sites that pin the most free memory.
  std::vector<Pin> Pins(std::span<const Segment> segments);

 private:
  struct StackInfo {
    const Origin* origin = nullptr;  // The first with its key and file.
    format::Role role = format::Role::kUnknown;
  };
  StackInfo InfoOf(uint32_t stack);

  trace::Trace& trace_;
  absl::flat_hash_map<uint32_t, StackInfo> by_stack_;
  absl::node_hash_map<std::pair<std::string, std::string>, Origin> by_place_;
};

}  // namespace vramtrace::analysis
