// Appends records to the log through a shared mapping, so that each is on disk, checksummed, even
// if the process is killed right after. It keeps no descriptor open. Not thread-safe.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tracker/format/chunk.h"
#include "tracker/format/codec.h"

namespace vramtrace::record {

// Failures throw std::system_error.
class EventLog {
 public:
  // Creates the file, with `first_record` in it.
  EventLog(std::string path, std::string_view first_record);
  EventLog(const EventLog&) = delete;
  EventLog& operator=(const EventLog&) = delete;
  ~EventLog();  // Trims the space that was set aside and not used.

  void AppendEncoded(std::string_view record);

  template <format::Record T>
  void Append(const T& record) {
    std::string bytes;
    format::Encode(record, bytes);
    AppendEncoded(bytes);
  }

  template <format::Record T>
  void AppendSmall(const T& record) {
    char bytes[format::kSmallRecordBytes];
    AppendEncoded({bytes, format::EncodeSmall(record, bytes)});
  }

  // The bytes in use, to the end of the last chunk.
  size_t size() const { return chunk_offset_ + sizeof header_ + format::Padded(header_.size); }

 private:
  void StartChunk(size_t offset, size_t first_record_size);

  std::string path_;
  char* window_ = nullptr;
  size_t window_size_ = 0;
  size_t chunk_offset_ = 0;  // In the file.
  char* chunk_ = nullptr;    // In the window.
  size_t capacity_ = 0;      // Of the chunk's payload.
  format::ChunkHeader header_{};
};

}  // namespace vramtrace::record
