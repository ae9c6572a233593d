#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <random>
#include <tuple>

#include "tracker/common/format/brief.h"
#include "tracker/common/format/timeline.h"
#include "tracker/common/format/timing.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace vramtrace::fuzz {
namespace {

using AllRecords =
    std::tuple<format::Process, format::Module, format::Code, format::Frame, format::Stack,
               format::Block, format::Free, format::Fold, format::Note, format::End, format::Pool,
               format::AllocatorTotals, format::Owner, format::SnapshotInfo, format::Card,
               format::Oom, format::Sample, format::Node, format::Edge, format::Thinned,
               format::Location, format::SourceText, format::NodeName, format::EdgeName,
               format::Basis, format::Stopped, format::Slice>;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  void ChangeOne(std::vector<RawRecord>& records) {
    const size_t at = Choose(records);
    switch (Below(16)) {
      case 0:
        records.erase(records.begin() + at);
        break;
      case 1:
        std::erase_if(records, [tag = records[at].tag](auto& one) { return one.tag == tag; });
        break;
      case 2:
        std::swap(records[at], records[Below(records.size())]);
        break;
      case 3:
        Change(records[at].body);
        break;
      case 4:
        ChangeField(*records.insert(records.begin() + at, {static_cast<uint8_t>(Below(64)), ""}));
        break;
      case 5:
      case 6:
        ChangeField(*records.insert(records.begin() + at + 1, RawRecord(records[at])));
        break;
      default:
        ChangeField(records[at]);
    }
  }

 private:
  // Half of the time each tag has the same chance, or the few folds would drown among the frames.
  size_t Choose(const std::vector<RawRecord>& records) {
    if (Below(2) == 0) return Below(records.size());
    std::map<uint8_t, std::vector<size_t>> by_tag;
    for (size_t i = 0; i < records.size(); ++i) by_tag[records[i].tag].push_back(i);
    const std::vector<size_t>& places = std::next(by_tag.begin(), Below(by_tag.size()))->second;
    return places[Below(places.size())];
  }

  void ChangeField(RawRecord& raw) {
    const auto change = [&]<class T>(T& record) {
      if (raw.tag != T::kTag) return false;
      format::DecodeBody(raw.body, record);
      Change(record);
      raw.body.clear();
      std::apply([&](auto&... field) { (format::Encode(field, raw.body), ...); }, record.Fields());
      return true;
    };
    if (!std::apply([&](auto... record) { return (change(record) || ...); }, AllRecords()))
      Change(raw.body);
  }

  template <format::Number T>
  void Change(T& value) {
    const auto old = static_cast<uint64_t>(value);
    const uint64_t power = uint64_t{1} << Below(64);
    const std::array<uint64_t, 12> values = {0,          Below(4),   Below(12), Below(12),
                                             Below(300), old + 1,    old - 1,   power,
                                             power - 1,  UINT64_MAX, INT64_MAX, INT64_MAX + 1ULL};
    value = static_cast<T>(values[Below(values.size())]);
  }

  void Change(std::string& text) {
    const size_t size = Below(8) == 0 ? 0 : text.size();
    text.resize(size + 32);
    auto* bytes = reinterpret_cast<uint8_t*>(text.data());
    text.resize(size == 0 && Below(2) == 0 ? 0 : LLVMFuzzerMutate(bytes, size, text.size()));
  }

  template <format::Record T>
  void Change(T& record) {
    size_t field = Below(std::tuple_size_v<decltype(record.Fields())>);
    std::apply([&](auto&... one) { ((field-- == 0 ? Change(one) : void()), ...); },
               record.Fields());
  }

  template <class T>
  void Change(std::vector<T>& items) {
    if (items.empty() || Below(4) == 0) {
      items.push_back(items.empty() ? T() : items.back());
      Change(items.back());
    } else if (Below(4) == 0) {
      items.resize(Below(items.size()));
    } else {
      Change(items[Below(items.size())]);
    }
  }

  std::mt19937 random_;
};

}  // namespace

std::vector<RawRecord> SplitRecords(std::string_view file) {
  std::vector<RawRecord> records;
  format::ChunkHeader header{};
  for (size_t at = sizeof(format::FileHeader); at + sizeof header <= file.size();
       at += sizeof header + format::Padded(header.size)) {
    std::memcpy(&header, &file[at], sizeof header);
    std::string_view rest = file.substr(at + sizeof header, header.size);
    for (RawRecord record; format::Decode(rest, record.tag) && format::Decode(rest, record.body);)
      records.push_back(record);
  }
  return records;
}

std::string JoinRecords(const std::vector<RawRecord>& records, format::FileKind kind) {
  constexpr size_t kChunkBytes = 2048;
  std::string file = format::EncodeHeader(kind);
  std::string payload;
  for (const RawRecord& record : records) {
    format::Encode(record.tag, payload);
    format::Encode(record.body, payload);
    if (payload.size() < kChunkBytes && &record != &records.back()) continue;
    format::AppendChunk(payload, file);
    payload.clear();
  }
  return file;
}

size_t Mutate(format::FileKind kind, uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  std::vector<RawRecord> records = SplitRecords({reinterpret_cast<char*>(data), size});
  if (records.empty() || mutator.Below(16) == 0) return LLVMFuzzerMutate(data, size, max_size);
  for (size_t left = 1 + mutator.Below(3); left > 0 && !records.empty(); --left)
    mutator.ChangeOne(records);
  return JoinRecords(records, kind).copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace vramtrace::fuzz
