#include "tracker/shim/heap/heap_map.h"

#include <algorithm>
#include <bit>
#include <new>

#include "tracker/shim/runtime/room_watch.h"

namespace vramtrace::heap {
namespace {

constexpr size_t kHeaderBytes = 8;

}  // namespace

void HeapMap::Set(uintptr_t address, Cell cell) {
  Cells::Word* word = cells_.Find(address);
  if (word == nullptr) {
    RoomWatch::Admit(Cells::kLeafBytes);
    word = cells_.Make(address);
    if (word == nullptr) throw std::bad_alloc();
  }
  const int shift = Cells::ShiftOf(address);
  const uint64_t bits = static_cast<uint64_t>(cell.kind) | static_cast<uint64_t>(cell.state) << 2;
  word->store((*word & ~(uint64_t{15} << shift)) | bits << shift, std::memory_order_relaxed);
}

void HeapMap::AddChunk(Range range, Kind kind, Source source) {
  Set(range.begin, {kind});
  if (kind != Kind::kChunk || range.end - range.begin < kLargeBytes) return;
  const auto is_before = [&](const Large& other) { return other.range.begin < range.begin; };
  large_.insert(std::partition_point(large_.begin(), large_.end(), is_before), {range, source});
}

void HeapMap::ForgetChunks(Range range) {
  for (uintptr_t at = range.begin; at < range.end; at += Cells::kGranule) {
    if (At(at).kind != Kind::kNone) Set(at, {});
  }
  std::erase_if(large_, [&](const Large& large) { return range.Contains(large.range.begin); });
}

uint64_t HeapMap::WordAt(uintptr_t address) const {
  const Cells::Word* word = cells_.Find(address);
  return word != nullptr ? word->load() : 0;
}

const HeapMap::Large* HeapMap::LargeAround(uintptr_t address) const {
  const auto found = std::partition_point(large_.begin(), large_.end(),
                                          [&](const Large& l) { return l.range.end <= address; });
  return found != large_.end() && found->range.Contains(address) ? &*found : nullptr;
}

uintptr_t HeapMap::ChunkAround(uintptr_t address) const {
  uintptr_t first = address - address % Cells::kBytesPerWord;
  uint64_t word = WordAt(address) & ~uint64_t{0} >> (64 - kCellBits - Cells::ShiftOf(address));
  while (word == 0 && address - first < kLargeBytes) word = WordAt(first -= Cells::kBytesPerWord);
  if (word == 0) {
    const Large* large = LargeAround(address);
    return large != nullptr && At(large->range.begin).kind == Kind::kChunk ? large->range.begin : 0;
  }
  const int cell = (63 - std::countl_zero(word)) / kCellBits;
  if (Decode(word >> cell * kCellBits).kind != Kind::kChunk) return 0;
  const bool is_next_header =
      address % Cells::kGranule >= kHeaderBytes && At(address + kHeaderBytes).kind != Kind::kNone;
  return is_next_header ? 0 : first + cell * Cells::kGranule;
}

void HeapMap::MakeOpaque(uintptr_t address_in_chunk) {
  if (const uintptr_t chunk = ChunkAround(address_in_chunk)) Set(chunk, {Kind::kOpaque});
}

Range HeapMap::RangeOf(uintptr_t chunk) const {
  uintptr_t first = chunk - chunk % Cells::kBytesPerWord;
  uint64_t word = WordAt(chunk) & ~uint64_t{15} << Cells::ShiftOf(chunk);
  while (word == 0 && first < chunk + kLargeBytes) word = WordAt(first += Cells::kBytesPerWord);
  if (word != 0)
    return {chunk, first + std::countr_zero(word) / kCellBits * Cells::kGranule - kHeaderBytes};
  const Large* large = LargeAround(chunk);
  return large != nullptr ? large->range : Range{chunk, chunk};
}

HeapMap::Source HeapMap::SourceOf(uintptr_t chunk) const {
  const Large* large = LargeAround(chunk);
  return large != nullptr ? large->source : Source::kArena;
}

}  // namespace vramtrace::heap
