// Appends records to the log through a shared mapping, so that each is on disk, checksummed, even
// if the process is killed right after. It keeps no descriptor open. Not thread-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <string_view>

#include "tracker/format/checksum.h"
#include "tracker/format/chunk.h"
#include "tracker/format/codec.h"

namespace vramtrace::record {

// Failures throw std::system_error.
class EventLog {
 public:
  // Creates the file, with `first_records` in it. It grows in steps that are small beside `limit`.
  EventLog(std::string path, std::string_view first_records, uint64_t limit);
  EventLog(const EventLog&) = delete;
  EventLog& operator=(const EventLog&) = delete;
  ~EventLog();  // Trims the space that was set aside and not used.

  // Takes the other's place on disk, at one stroke.
  void Replace(EventLog& other);

  bool HasRoomFor(size_t bytes) const { return bytes <= capacity_ - header_.size; }
  size_t FileBytesAfterGrowing(size_t bytes) const;
  void Grow(size_t bytes) { StartChunk(NextChunkOffset(), bytes); }

  void AppendEncoded(std::string_view record);

  template <format::Record T>
  void Append(const T& record) {
    std::string bytes;
    format::Encode(record, bytes);
    AppendEncoded(bytes);
  }

  // Encodes a record's leading fields in place. There must be room for kMostEventBytes.
  static constexpr size_t kMostEventBytes = 128;
  template <format::Number... Fields>
  void AppendEvent(uint8_t tag, Fields... fields) {
    static_assert(2 + sizeof...(fields) * format::kMaxVarintBytes <= kMostEventBytes);
    char* const begin = chunk_ + sizeof header_ + header_.size;
    char* end = begin + 2;
    ((end = format::PutNumber(fields, end)), ...);
    begin[0] = static_cast<char>(tag);
    begin[1] = static_cast<char>(end - begin - 2);
    Commit({begin, end});
  }

  const std::string& path() const { return path_; }

  // The bytes in use, to the end of the last chunk.
  size_t size() const { return chunk_offset_ + sizeof header_ + format::Padded(header_.size); }

 private:
  size_t NextChunkOffset() const { return header_.size == 0 ? chunk_offset_ : size(); }
  size_t WindowEnd(size_t offset, size_t first_record_size) const;
  void StartChunk(size_t offset, size_t first_record_size);

  void Commit(std::string_view record) {
    header_ = {static_cast<uint32_t>(header_.size + record.size()),
               format::ChecksumInline(record, header_.checksum)};
    std::atomic_ref(*reinterpret_cast<format::ChunkHeader*>(chunk_))
        .store(header_, std::memory_order_release);
  }

  std::string path_;
  size_t largest_window_;
  char* window_ = nullptr;
  size_t window_size_ = 0;
  size_t chunk_offset_ = 0;  // In the file.
  char* chunk_ = nullptr;    // In the window.
  size_t capacity_ = 0;      // Of the chunk's payload.
  format::ChunkHeader header_{};
};

}  // namespace vramtrace::record
