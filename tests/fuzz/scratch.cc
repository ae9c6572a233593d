#include "tests/fuzz/scratch.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/fuzz/mutator.h"
#include "tracker/common/format/records.h"
#include "tracker/report/export/export.h"
#include "tracker/report/html/html.h"
#include "tracker/report/report.h"
#include "tracker/report/text/gate.h"
#include "tracker/report/text/markdown.h"

namespace vramtrace::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path MakeScratch() {
  std::string folder = fs::temp_directory_path() / "vramtrace-fuzz-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) std::abort();
  for (const auto& entry : fs::recursive_directory_iterator(FIXTURES)) {
    if (entry.path().filename() != format::kLogFile) continue;
    const fs::path process = entry.path().parent_path();
    fs::copy(process, folder / process.filename());
  }
  std::atexit([] { fs::remove_all(Scratch()); });
  return folder;
}

template <class T>
void Confine(RawRecord& raw, std::string T::*path) {
  T record;
  if (raw.tag != T::kTag || !format::DecodeBody(raw.body, record)) return;
  record.*path = Scratch().string() + "/" + absl::StrReplaceAll(record.*path, {{"..", "__"}});
  raw.body.clear();
  std::apply([&](auto&... field) { (format::Encode(field, raw.body), ...); }, record.Fields());
}

}  // namespace

const fs::path& Scratch() {
  static const fs::path& folder = *new fs::path(MakeScratch());
  return folder;
}

void Write(const fs::path& path, std::string_view bytes) { std::ofstream(path) << bytes; }

fs::path Plant(std::string_view file, format::FileKind kind, const char* name) {
  std::vector<RawRecord> records = SplitRecords(file);
  format::Process process;
  for (RawRecord& record : records) {
    if (record.tag == format::Process::kTag) format::DecodeBody(record.body, process);
    Confine(record, &format::Module::path);
    Confine(record, &format::Code::file);
  }
  const fs::path own = Scratch() / absl::StrCat("vm-", process.pid);
  const fs::path path = (fs::exists(own) ? own : Scratch()) / name;
  Write(path, JoinRecords(records, kind));
  return path;
}

void CheckError(const absl::Status& status) {
  if (status.ok() || absl::StrContains(status.message(), Scratch().string())) return;
  std::fprintf(stderr, "This error names no file: %s\n", status.ToString().c_str());
  std::abort();
}

void LayOut(const absl::StatusOr<analysis::Result>& result) {
  CheckError(result.status());
  if (!result.ok()) return;
  report::ToJson(*result);
  // Only the colours may steer a terminal.
  for (const bool in_full : {false, true}) {
    if (absl::StrContains(report::ToText(*result, in_full), '\x1b')) std::abort();
  }
  const gate::Judgement judgement = gate::Judge(*result, {});
  const std::string summary = report::ToMarkdown(*result, &judgement);
  if (absl::StrContains(summary + report::ToText(judgement, true, false), '\x1b')) std::abort();
}

void Draw(const fs::path& path, const absl::StatusOr<analysis::Result>& result) {
  if (result.ok()) html::ToHtml(*result, {path}, nullptr);
  for (const char* format : {"pytorch", "perfetto"})
    CheckError(exports::Export({path, Scratch() / "exported", format}).status());
}

}  // namespace vramtrace::fuzz
