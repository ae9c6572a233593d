// Changes a .vrt file a record or a field at a time, and keeps its checksums right. Changes to its
// bytes alone would nearly all stop at the first checksum.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tracker/common/format/chunk.h"

namespace vramtrace::fuzz {

struct RawRecord {
  uint8_t tag = 0;
  std::string body;
};

// As many as are whole, whatever the checksums say.
std::vector<RawRecord> SplitRecords(std::string_view file);
std::string JoinRecords(const std::vector<RawRecord>& records, format::FileKind kind);

// For LLVMFuzzerCustomMutator.
size_t Mutate(format::FileKind kind, uint8_t* data, size_t size, size_t max_size, unsigned seed);

}  // namespace vramtrace::fuzz
