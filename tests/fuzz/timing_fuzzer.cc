// What --timing wrote, as `report` reads it beside its process's log and snapshots.
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"
#include "tracker/analysis/pipeline/analyzer.h"
#include "tracker/common/format/timing.h"

namespace format = vramtrace::format;

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return vramtrace::fuzz::Mutate(format::FileKind::kLog, data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = vramtrace::fuzz;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const std::filesystem::path path = fuzz::Plant(file, format::FileKind::kLog, format::kTimingFile);
  if (path.parent_path() == fuzz::Scratch()) return 0;
  const auto result = vramtrace::analysis::Analyzer().Report(path.parent_path());
  fuzz::LayOut(result);
  if (size % 32 == 0) fuzz::Draw(path.parent_path(), result);
  return 0;
}
