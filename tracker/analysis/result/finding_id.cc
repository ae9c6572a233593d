#include "tracker/analysis/result/finding_id.h"

#include "absl/strings/str_cat.h"

namespace vramtrace::analysis {

std::string FindingId(Verdict verdict, format::Device device, int nth_card,
                      const std::string& key) {
  const std::string text =
      absl::StrCat(std::string(NameOf(verdict)), "|",
                   format::DeviceName(device >= 0 ? nth_card : device), "|", key);
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace vramtrace::analysis
