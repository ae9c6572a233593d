// A file's bytes through a small window, gunzipped if they are gzip.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace vramtrace::torch_snapshot {

inline bool IsGzip(std::string_view start) { return start.starts_with("\x1f\x8b"); }

// Whatever reads from it may throw a Refusal.
class Input {
 public:
  // Fills some of the buffer, and returns how much: 0 at the end.
  using Source = std::function<size_t(char* buffer, size_t size)>;
  static constexpr size_t kWindow = 128 << 10;

  explicit Input(Source source);

  // Whether `count` more bytes, at most kWindow, exist. If so, they are in ready().
  bool Has(size_t count) { return static_cast<size_t>(end_ - next_) >= count || Refill(count); }
  std::string_view ready() const { return {next_, end_}; }

  // These two take bytes that are ready. The view lasts until the next Has or Skip.
  uint8_t TakeByte() { return static_cast<uint8_t>(*next_++); }
  std::string_view Take(size_t count) {
    next_ += count;
    return {next_ - count, count};
  }

  // Returns false if the end came first.
  bool Skip(uint64_t count);

  uint64_t offset() const { return filled_ - (end_ - next_); }

  // Reads on to gzip's checksum, which may yet show that what was read is wrong.
  void Finish();

 private:
  bool Refill(size_t count);

  Source source_;
  std::vector<char> window_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  uint64_t filled_ = 0;
  bool is_gzip_ = false;
};

}  // namespace vramtrace::torch_snapshot
