#include "tracker/read/trace/log_names.h"

#include <mutex>

#include "tracker/read/records/reader.h"
#include "tracker/read/run/files.h"
#include "tracker/read/symbols/resolver.h"

namespace vramtrace::trace {
namespace {

// Folds repeat each other's stacks, so a few snapshots have nearly all the names.
constexpr size_t kMostSnapshots = 16;

void CopyNamesFrom(const std::string& path, format::Snapshot& stacks) {
  const auto take = [&](uint8_t tag, std::string_view body) {
    if (format::Process process; tag == format::Process::kTag)
      return DecodeBody(body, process) && process.start_time == stacks.process.start_time;
    if (format::Location place; tag == format::Location::kTag && DecodeBody(body, place)) {
      if (!place.lines.empty()) stacks.locations.push_back(std::move(place));
    } else if (format::SourceText text; tag == format::SourceText::kTag && DecodeBody(body, text)) {
      stacks.sources.push_back(std::move(text));
    }
    return true;
  };
  // A snapshot that cannot be read costs only its names.
  format::ReadRecords(path, format::FileKind::kSnapshot, take).IgnoreError();
}

}  // namespace

void NameStacks(const std::string& folder, format::Snapshot& stacks) {
  stacks.notes.clear();
  {
    // The ranks of a job run the same binaries, and each is read once.
    static std::mutex mutex;
    static symbols::Resolver& resolver = *new symbols::Resolver;
    const std::lock_guard lock(mutex);
    resolver.Resolve(stacks);
  }
  std::vector<std::filesystem::path> files = run::EntriesIfAny(folder);
  std::erase_if(files, [](const std::filesystem::path& file) {
    return file.extension() != ".vrt" || file.filename() == format::kLogFile;
  });
  if (files.size() > kMostSnapshots)
    files.erase(files.begin() + kMostSnapshots / 2, files.end() - kMostSnapshots / 2);
  for (const std::filesystem::path& file : files) CopyNamesFrom(file, stacks);
}

}  // namespace vramtrace::trace
