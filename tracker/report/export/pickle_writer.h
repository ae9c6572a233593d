// Writes a pickle of protocol 4, with only the opcodes that PyTorch's viewer knows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/read/torch_snapshot/opcodes.h"
#include "tracker/report/export/output.h"

namespace vramtrace::exports {

class PickleWriter {
 public:
  explicit PickleWriter(Output& output);

  void Integer(uint64_t number);
  void Boolean(bool value);
  void Pair(uint64_t first, uint64_t second);
  void Text(std::string_view text);  // Each is written once, and then referred to.

  // A dict's items are its keys and values in turn.
  void BeginDict();
  void EndDict();
  void BeginList();
  void EndList();

  void Field(std::string_view key, uint64_t number);
  void Field(std::string_view key, std::string_view text);

  // Remember gives the value that was just written a number, by which Recall writes it again.
  uint32_t Remember();
  void Recall(uint32_t number);

  void Finish();

 private:
  void Put(torch_snapshot::Op op, uint64_t operand = 0, size_t size = 0);
  void BeginValue();

  Output& output_;
  absl::flat_hash_map<std::string, uint32_t> texts_;
  uint32_t remembered_ = 0;
  std::vector<size_t> pending_;  // For each open container, the items since its last mark.
};

}  // namespace vramtrace::exports
