#include "tracker/read/torch_snapshot/read.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/common/format/chunk.h"
#include "tracker/read/torch_snapshot/parse.h"
#include "tracker/read/torch_snapshot/schema.h"

namespace vramtrace::torch_snapshot {
namespace {

using namespace std::string_view_literals;
using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

constexpr size_t kStartSize = 512;

// What people make of a snapshot, and this does not read.
constexpr std::pair<std::string_view, const char*> kOtherFormats[] = {
    {"PK\x03\x04", "is a zip archive; unzip it, or if torch.save() wrote it, use pickle.dump()"},
    {"\x28\xb5\x2f\xfd", "is compressed with zstd, and only gzip is read; unpack it"},
    {"\xfd\x37zXZ", "is compressed with xz, and only gzip is read; unpack it"},
    {"BZh", "is compressed with bzip2, and only gzip is read; unpack it"},
    {"version https://git-lfs", "is a Git LFS pointer; fetch the file with git lfs pull"},
    {"<!DOCTYPE", "is a web page, not a pickle; download the raw file"},
    {"<!doctype", "is a web page, not a pickle; download the raw file"},
    {"\xff\xfe", "is UTF-16 text; save JSON as UTF-8"},
    {"\xfe\xff", "is UTF-16 text; save JSON as UTF-8"}};

const char* OtherFormat(std::string_view start) {
  for (const auto& [magic, advice] : kOtherFormats) {
    if (start.starts_with(magic)) return advice;
  }
  return nullptr;
}

bool IsJson(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const size_t first = start.find_first_not_of(" \t\r\n");
  return first != start.npos && (start[first] == '{' || start[first] == '[');
}

// Protocols 0 and 1 have no header. These are how they open a dict, a list or a call.
bool IsPickle(std::string_view start) {
  for (const std::string_view opening :
       {"\x80"sv, "(d"sv, "(l"sv, "(S"sv, "(c"sv, "}q"sv, "]q"sv, "}("sv, "]("sv, "}X"sv, "]}"sv}) {
    if (start.starts_with(opening)) return true;
  }
  const size_t end = start.find('\n', start.find('\n') + 1);
  return start.starts_with('c') && end < start.size() - 1 &&
         "(p)q"sv.find(start[end + 1]) != start.npos &&
         std::all_of(start.begin(), start.begin() + end, [](char c) {
           return absl::ascii_isalnum(c) || "._\n"sv.find(c) != ""sv.npos;
         });
}

bool IsNamedAsPickle(std::string_view name) {
  if (name.ends_with(".gz")) name.remove_suffix(3);
  return name.ends_with(".pickle") || name.ends_with(".pkl");
}

void NoteEnd(const Parsed& parsed, uint64_t size, Snapshot& snapshot) {
  snapshot.is_cut = parsed.is_cut;
  if (parsed.is_cut && snapshot.devices.empty())
    throw Refusal(absl::StrCat("is cut short after ", size, " bytes, before any whole segment"));
  if (parsed.is_cut) {
    snapshot.notes.push_back(absl::StrCat(
        "The file is cut short, after ", FormatSize(static_cast<int64_t>(size)), ". ",
        snapshot.has_all_segments
            ? "Its segments are whole, so the totals are right, but its trace may lack its end."
            : "Only its whole segments are counted, so the totals may be too low."));
  }
  if (parsed.has_more)
    snapshot.notes.emplace_back("The file holds more than one pickle. This is the first.");
}

Snapshot Parse(Input::Source source, const std::string& name) {
  Input input(std::move(source));
  input.Has(kStartSize);
  const std::string_view start = input.ready().substr(0, kStartSize);
  if (const char* advice = OtherFormat(start)) throw Refusal(advice);
  if (start.empty()) throw Refusal("is empty, or cut short before its first byte");
  const bool is_json = IsJson(start);
  if (!is_json && !IsPickle(start) && !IsNamedAsPickle(name))
    throw Refusal("is not one of PyTorch's memory snapshots: it holds neither a pickle nor JSON");
  Builder builder;
  const Parsed parsed = is_json ? ParseJson(input, builder) : ParsePickle(input, builder);
  const uint64_t size = input.offset();
  input.Finish();
  if (parsed.is_cut && !parsed.root.is_container())
    throw Refusal(absl::StrCat("is cut short after ", size, " bytes"));
  Snapshot snapshot = Interpret(parsed.root, builder.items());
  NoteEnd(parsed, size, snapshot);
  return snapshot;
}

absl::StatusOr<Snapshot> Read(Input::Source source, const std::string& name) {
  try {
    Snapshot snapshot = Parse(std::move(source), name);
    snapshot.path = name;
    return snapshot;
  } catch (const Refusal& refusal) {
    return absl::DataLossError(absl::StrCat(name, ": this file ", refusal.what()));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(name + ": there is not enough memory to read this file");
  }
}

}  // namespace

bool IsSnapshotFile(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const File file(std::fopen(path.c_str(), "re"));
  std::string start(kStartSize, '\0');
  start.resize(file ? std::fread(start.data(), 1, start.size(), file.get()) : 0);
  if (start.starts_with(format::kMagic)) return false;
  return IsNamedAsPickle(path) || IsGzip(start) || IsJson(start) || IsPickle(start) ||
         OtherFormat(start) != nullptr;
}

absl::StatusOr<Snapshot> ReadFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "re"));
  if (!file) return absl::NotFoundError(path + ": " + std::strerror(errno));
  std::error_code error;
  if (const uint64_t size = std::filesystem::file_size(path, error); !error && size > kMostBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat(path, ": this file is larger than the limit of ", FormatSize(kMostBytes)));
  }
  return Read(
      [&](char* buffer, size_t size) {
        size = std::fread(buffer, 1, size, file.get());
        if (std::ferror(file.get()) != 0)
          throw Refusal(absl::StrCat("cannot be read: ", std::strerror(errno)));
        return size;
      },
      path);
}

absl::StatusOr<Snapshot> ReadBytes(std::string_view bytes, const std::string& name) {
  return Read(
      [&](char* buffer, size_t size) {
        size = bytes.copy(buffer, size);
        bytes.remove_prefix(size);
        return size;
      },
      name);
}

}  // namespace vramtrace::torch_snapshot
