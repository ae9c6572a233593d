#include "tracker/record/event_log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "tracker/base/file_thread.h"

namespace vramtrace::record {
namespace {

// Windows grow with the log, so that a process that does little leaves little.
constexpr size_t kPage = 4096;
constexpr size_t kSmallestWindow = 64 << 10;
constexpr size_t kLargestWindow = 1 << 20;
// Each window keeps this much back, so that the log can say why it ends even on a full disk.
constexpr size_t kLastWordsBytes = 512;

void ThrowIfFailed(int error, const std::string& path) {
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

void* MapWindow(const std::string& path, off_t start, size_t size) {
  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  ThrowIfFailed(fd < 0 ? errno : 0, path);
  // With the space set aside, a full disk is an error here and not a SIGBUS later.
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(fd, start, static_cast<off_t>(size));
  void* window = MAP_FAILED;
  if (error == 0) {
    window = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);
    if (window == MAP_FAILED) error = errno;
  }
  close(fd);
  ThrowIfFailed(error, path);
  return window;
}

}  // namespace

EventLog::EventLog(std::string path, std::string_view first_records, uint64_t limit)
    : path_(std::move(path)),
      largest_window_(std::clamp(limit / 16 / kPage * kPage, kPage, kLargestWindow)) {
  std::string start = format::EncodeHeader(format::FileKind::kLog);
  format::AppendChunk(first_records, start);
  WithOwnDescriptors([&] { ThrowIfFailed(format::WriteWholeFile(start, path_), path_); });
  StartChunk(start.size(), 0);
}

EventLog::~EventLog() {
  munmap(window_, window_size_);
  [[maybe_unused]] const int ignored = truncate(path_.c_str(), static_cast<off_t>(size()));
}

void EventLog::Replace(EventLog& other) {
  ThrowIfFailed(std::rename(path_.c_str(), other.path_.c_str()) != 0 ? errno : 0, other.path_);
  path_ = std::exchange(other.path_, "");
}

void EventLog::AppendEncoded(std::string_view record) {
  if (!HasRoomFor(record.size())) Grow(record.size());
  std::memcpy(chunk_ + sizeof header_ + header_.size, record.data(), record.size());
  Commit(record);
}

void EventLog::AppendStopped(uint64_t time, std::string_view reason) {
  // The cause comes last, after a path of any length.
  constexpr size_t kMostReasonBytes = kLastWordsBytes - 4 * format::kMaxVarintBytes;
  reason.remove_prefix(reason.size() - std::min(reason.size(), kMostReasonBytes));
  std::array<char, 2 * format::kMaxVarintBytes> numbers;
  char* const numbers_end =
      format::PutNumber(reason.size(), format::PutNumber(time, numbers.data()));
  char* const begin = chunk_ + sizeof header_ + header_.size;
  char* end = format::PutNumber(format::Stopped::kTag, begin);
  end = format::PutNumber(static_cast<size_t>(numbers_end - numbers.data()) + reason.size(), end);
  end = std::copy(reason.begin(), reason.end(), std::copy(numbers.data(), numbers_end, end));
  Commit({begin, end});
}

size_t EventLog::FileBytesAfterGrowing(size_t bytes) const {
  return WindowEnd(NextChunkOffset(), bytes);
}

size_t EventLog::WindowEnd(size_t offset, size_t first_record_size) const {
  const size_t start = offset / kPage * kPage;
  return start + std::min(std::max(start, kSmallestWindow), largest_window_) +
         (first_record_size + 2 * kLastWordsBytes + kPage - 1) / kPage * kPage;
}

void EventLog::StartChunk(size_t offset, size_t first_record_size) {
  const size_t start = offset / kPage * kPage;
  const size_t size = WindowEnd(offset, first_record_size) - start;
  ThrowIfFailed(format::WithinFileSizeLimit(start + size) ? 0 : EFBIG, path_);
  void* window = nullptr;
  WithOwnDescriptors([&] { window = MapWindow(path_, static_cast<off_t>(start), size); });

  // One call in place of a fault for each page. Older kernels refuse it, which is no matter.
  constexpr int kPopulateForWriting = 23;
  madvise(window, size, kPopulateForWriting);
  if (window_ != nullptr) munmap(window_, window_size_);
  window_ = static_cast<char*>(window);
  window_size_ = size;
  chunk_offset_ = offset;
  chunk_ = window_ + (offset - start);
  capacity_ = size - (offset - start) - sizeof header_ - kLastWordsBytes;
  header_ = {};
}

}  // namespace vramtrace::record
