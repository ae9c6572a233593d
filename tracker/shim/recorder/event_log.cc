#include "tracker/shim/recorder/event_log.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/temporary.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/file_thread.h"

namespace vramtrace::recorder {
namespace {

using format::FileKind;
using format::WindowHeader;

// Windows grow with the log, so that a process that does little leaves little.
constexpr size_t kSmallestWindow = 64 << 10;
constexpr size_t kLargestWindow = 1 << 20;
constexpr size_t kWindowsPerLimit = 16;  // So that one more window hardly overshoots the limit.
// Each window keeps this much back, so that the log can say why it ends even on a full disk.
constexpr size_t kStopRecordBytes = 512;

void ThrowIfFailed(int error, const std::string& path) {
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

// With the space set aside, a full disk is an error here and not a SIGBUS later. Btrfs must also be
// told to write over that space in place, and other file systems refuse the flag.
int SetSpaceAside(int fd, size_t size) {
  if (int flags = 0; ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0) {
    flags |= FS_NOCOW_FL;
    ioctl(fd, FS_IOC_SETFLAGS, &flags);
  }
  int error = format::WithinFileSizeLimit(size) ? EINTR : EFBIG;
  while (error == EINTR) error = posix_fallocate(fd, 0, static_cast<off_t>(size));
  return error;
}

// Puts a new window in the place of any at `path`. Returns 0 or an errno.
int MapWindow(const std::string& path, const WindowHeader& header, size_t size, void*& window) {
  format::Temporary temporary(path);
  const Descriptor file(temporary.fd());
  if (file.get() < 0) return temporary.error();
  if (const int error = SetSpaceAside(file.get(), size)) return error;
  window = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (window == MAP_FAILED) return errno;
  // Truncating it would raise SIGBUS in the program, so nobody else may open it for writing.
  fchmod(file.get(), S_IRUSR);
  // MADV_POPULATE_WRITE saves a fault for each page. It does no harm that older kernels refuse it.
  constexpr int kPopulateForWriting = 23;
  madvise(window, size, kPopulateForWriting);
  std::memcpy(window, &header, sizeof header);
  const int error = temporary.RenameTo(path);
  if (error != 0) munmap(window, size);
  return error;
}

}  // namespace

EventLog::EventLog(std::string path, std::string_view first_records, uint64_t limit)
    : path_(std::move(path)),
      window_path_(format::WindowOf(path_)),
      sealed_header_(format::EncodeHeader(FileKind::kLog)),
      first_{static_cast<uint32_t>(first_records.size()), format::Checksum(first_records)},
      largest_window_(
          std::clamp(RoundDownToPage(limit / kWindowsPerLimit), arch::kPageBytes, kLargestWindow)) {
  std::string start = format::EncodeHeader(FileKind::kLog, format::kOpenLogVersion);
  format::AppendChunk(first_records, start);
  chunk_offset_ = start.size();
  MakeWindow(WindowSizeFor(0));  // First, since a log without one reads as cut short.
  int error = 0;
  WithOwnDescriptors([&] { error = format::WriteWholeFile(start, path_); });
  if (error == 0) return;
  munmap(window_, window_size_);
  unlink(window_path_.c_str());
  ThrowIfFailed(error, path_);
}

// If the log cannot be sealed, the window stays, and readers go on joining the two.
EventLog::~EventLog() {
  if (!path_.empty()) {
    WithOwnDescriptors([this] {
      const int error = WriteChunk(true);
      if (error == 0 || error == ENOENT) unlink(window_path_.c_str());
    });
  }
  munmap(window_, window_size_);
}

void EventLog::Replace(EventLog& other) {
  Flush();  // A kill between the renames then loses nothing.
  ThrowIfFailed(std::rename(path_.c_str(), other.path_.c_str()) != 0 ? errno : 0, other.path_);
  path_ = std::exchange(other.path_, "");
  ThrowIfFailed(std::rename(window_path_.c_str(), other.window_path_.c_str()) != 0 ? errno : 0,
                path_);
  window_path_ = std::move(other.window_path_);
}

bool EventLog::IsLost() const {
  struct stat log {};
  if (stat(path_.c_str(), &log) == 0) return std::cmp_not_equal(log.st_size, chunk_offset_);
  return errno == ENOENT && access(window_path_.c_str(), F_OK) == 0;
}

void EventLog::Grow(size_t bytes) {
  Flush();
  if (const size_t size = WindowSizeFor(bytes); size != window_size_) MakeWindow(size);
}

void EventLog::AppendEncoded(std::string_view record) {
  if (!HasRoomFor(record.size())) Grow(record.size());
  std::memcpy(chunk_ + sizeof header_ + header_.size, record.data(), record.size());
  Commit(record);
}

void EventLog::AppendStopped(uint64_t time, std::string_view reason) {
  // The cause comes last, after a path of any length.
  constexpr size_t kMostReasonBytes = kStopRecordBytes - 4 * format::kMaxVarintBytes;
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

// The next window counts twice: as a file, and once it is appended.
size_t EventLog::FileBytesAfterGrowing(size_t bytes) const {
  return size() + 2 * WindowSizeFor(bytes);
}

size_t EventLog::WindowSizeFor(size_t record_size) const {
  const size_t least = sizeof(WindowHeader) + record_size + kStopRecordBytes;
  return std::max(std::min(std::max(std::bit_floor(size()), kSmallestWindow), largest_window_),
                  RoundUpToPage(least));
}

void EventLog::MakeWindow(size_t size) {
  WindowHeader header{.first = first_, .offset = chunk_offset_};
  std::memcpy(&header.file, format::EncodeHeader(FileKind::kWindow, format::kOpenLogVersion).data(),
              sizeof header.file);
  void* window = nullptr;
  WithOwnDescriptors([&] { ThrowIfFailed(MapWindow(window_path_, header, size, window), path_); });
  if (window_ != nullptr) munmap(window_, window_size_);
  window_ = static_cast<WindowHeader*>(window);
  window_size_ = size;
  chunk_ = static_cast<char*>(window) + offsetof(WindowHeader, chunk);
  capacity_ = size - sizeof header - kStopRecordBytes;
}

int EventLog::WriteChunk(bool is_last) {
  Descriptor log(open(path_.c_str(), O_WRONLY | O_NONBLOCK | O_APPEND | O_CLOEXEC));
  struct stat status {};
  if (log.get() < 0 || fstat(log.get(), &status) != 0) return errno;
  if (std::cmp_not_equal(status.st_size, chunk_offset_)) return ESTALE;
  if (!format::WithinFileSizeLimit(size())) return EFBIG;
  // With O_APPEND, a truncation at this moment leaves a wrong size for IsLost(), and not a hole.
  std::memset(chunk_ + sizeof header_ + header_.size, 0,
              format::Padded(header_.size) - header_.size);
  if (const int error = log.WriteAt(chunk_offset_, {chunk_, size() - chunk_offset_})) return error;
  if (is_last) {
    if (fcntl(log.get(), F_SETFL, 0) != 0) return errno;
    if (const int error = log.WriteAt(0, sealed_header_)) return error;
  }
  return log.Close();
}

void EventLog::Flush() {
  if (header_.size == 0) return;
  int error = 0;
  WithOwnDescriptors([&] { error = WriteChunk(false); });
  // A lost log stays lost until the owner next asks, and its tables have what this chunk had.
  if (error != ESTALE && !(error == ENOENT && IsLost())) ThrowIfFailed(error, path_);
  chunk_offset_ = size();
  const std::atomic_ref offset(window_->offset);
  offset = chunk_offset_ | WindowHeader::kEmptying;
  Publish({});
  offset = chunk_offset_;
}

}  // namespace vramtrace::recorder
