#include "tracker/read/symbols/stacks.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/common/privacy/source.h"
#include "tracker/read/symbols/assignments.h"

namespace vramtrace::symbols {
namespace {

constexpr size_t kLongestText = 200;

bool IsUnchangedSince(const std::string& file, uint64_t time) {
  struct stat status = {};
  return stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         std::cmp_less_equal(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000,
                             time);
}

std::string Trimmed(std::string text) {
  absl::StripAsciiWhitespace(&text);
  if (text.size() <= kLongestText) return text;
  size_t size = kLongestText;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;  // Not inside a UTF-8 character.
  return text.substr(0, size);
}

// The file's first `count` lines. A line may be inside a string or comment that began above it.
std::vector<std::string> MaskedLines(const std::string& file, uint32_t count) {
  std::ifstream in(file);
  std::string source;
  for (std::string line; count > 0 && std::getline(in, line); --count) source += line + '\n';
  std::vector<std::string> lines =
      absl::StrSplit(privacy::MaskSource(source, privacy::LanguageOf(file)), '\n');
  lines.pop_back();
  return lines;
}

}  // namespace

std::vector<format::Location> LocateFrames(const format::Snapshot& snapshot,
                                           const Modules& modules) {
  std::set<std::pair<uint32_t, uint64_t>> positions;
  for (const format::Frame& frame : snapshot.frames) {
    if (frame.code == 0) positions.emplace(frame.module, frame.position);
  }
  std::vector<format::Location> locations;
  for (const auto& [module, position] : positions) {
    if (Binary* binary = modules.Find(module)) {
      locations.push_back({module, position, binary->LinesAt(position)});
    }
  }
  return locations;
}

std::vector<format::SourceText> ReadSourceLines(const format::Snapshot& snapshot,
                                                const Modules& modules) {
  // For each file, its lines, and the time after which a change makes each one's text wrong.
  std::map<std::string, std::map<uint32_t, uint64_t>> wanted;
  const auto want = [&](const std::string& file, uint32_t line, uint64_t time) {
    if (line == 0 || rules::IsInstalled(file)) return;
    uint64_t& earliest = wanted[file].try_emplace(line, time).first->second;
    earliest = std::min(earliest, time);
  };
  const uint64_t start = snapshot.process.start_time;
  absl::flat_hash_map<uint32_t, const format::Code*> codes;
  for (const format::Code& code : snapshot.codes) codes[code.id] = &code;
  for (const format::Frame& frame : snapshot.frames) {
    const auto code = codes.find(frame.code);
    if (code != codes.end()) want(code->second->file, frame.position, start);
  }
  for (const format::Location& location : snapshot.locations) {
    const uint64_t time = std::min(start, modules.Find(location.module)->build_time());
    for (const format::SourceLine& line : location.lines) want(line.file, line.line, time);
  }

  std::vector<format::SourceText> sources;
  for (auto& [file, lines] : wanted) {
    const std::string& path = file;
    std::erase_if(lines, [&](const auto& line) { return !IsUnchangedSince(path, line.second); });
    if (lines.empty()) continue;
    const bool is_python = file.ends_with(".py");
    const std::vector<std::string> texts =
        MaskedLines(file, is_python ? UINT32_MAX : lines.rbegin()->first);
    const size_t first = sources.size();
    for (const auto& [line, time] : lines) {
      if (line <= texts.size()) sources.push_back({file, line, Trimmed(texts[line - 1])});
    }
    if (is_python) FindAssignments(texts, std::span(sources).subspan(first));
  }
  return sources;
}

}  // namespace vramtrace::symbols
