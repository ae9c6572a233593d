// An event log: as `watch` follows it, and as `report` reads it beside its process's snapshots.
#include <functional>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"
#include "tracker/analysis/leaks/live_at_end.h"
#include "tracker/analysis/pipeline/analyzer.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/records/replay.h"

namespace format = vramtrace::format;

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return vramtrace::fuzz::Mutate(format::FileKind::kLog, data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = vramtrace::fuzz;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const std::string raw = fuzz::Scratch() / "raw.vrt";
  format::LogState state;
  format::LogTail tail(raw);
  for (const size_t part : {size / 2, size}) {
    fuzz::Write(raw, file.substr(0, part));
    fuzz::CheckError(tail.Advance(std::bind_front(&format::LogState::Apply, &state)));
  }
  vramtrace::analysis::SummarizeLive(state.ToSnapshot());
  const absl::Status status = format::ReadLogSummary(raw).status();
  fuzz::CheckError(status);
  if (!status.ok()) return 0;

  const std::filesystem::path path = fuzz::Plant(file, format::FileKind::kLog, format::kLogFile);
  // One in four, since reading the snapshots takes most of the time.
  if (size % 32 != 0) return 0;
  const auto result = vramtrace::analysis::Analyzer().Report(path.parent_path());
  fuzz::LayOut(result);
  fuzz::Draw(path.parent_path(), result);
  return 0;
}
