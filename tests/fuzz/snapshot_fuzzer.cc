// A snapshot, from its bytes to each report, alone and in a diff with the first fold's.
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"
#include "tracker/analysis/pipeline/analyzer.h"
#include "tracker/read/records/reader.h"

using vramtrace::format::FileKind;

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return vramtrace::fuzz::Mutate(FileKind::kSnapshot, data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = vramtrace::fuzz;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const std::string raw = fuzz::Scratch() / "raw.vrt";
  fuzz::Write(raw, file);
  const auto ended = vramtrace::format::ReadRecords(raw, FileKind::kSnapshot,
                                                    [](uint8_t, std::string_view) { return true; });
  fuzz::CheckError(ended.status());
  if (!ended.ok()) return 0;

  const std::filesystem::path path = fuzz::Plant(file, FileKind::kSnapshot, "input.vrt");
  vramtrace::analysis::Analyzer reader;
  const absl::StatusOr<vramtrace::analysis::Result> result = reader.Report(path);
  fuzz::LayOut(result);
  // One in four, since it doubles the time.
  if (result.ok() && size % 32 == 0)
    fuzz::LayOut(reader.Diff(path.parent_path() / "fold-0000.vrt", path));
  if (result.ok() && size % 64 == 8) fuzz::Draw(path, result);
  return 0;
}
