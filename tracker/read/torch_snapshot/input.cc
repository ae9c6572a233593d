#include "tracker/read/torch_snapshot/input.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/read/torch_snapshot/limits.h"

namespace vramtrace::torch_snapshot {
namespace {

// A short file may be as repetitive as it likes.
constexpr uint64_t kFreeExpansion = 4 << 20;

class Gunzip {
 public:
  Gunzip(Input::Source source, std::string_view start)
      : source_(std::move(source)), packed_(Input::kWindow) {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
    std::copy(start.begin(), start.end(), packed_.begin());
    Offer(start.size());
  }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  size_t Read(char* buffer, size_t size) {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer);
    stream_.avail_out = size;
    while (stream_.avail_out == size) {
      if (stream_.avail_in == 0) Offer(source_(packed_.data(), packed_.size()));
      // A file may have several members, and padding after the last.
      if (is_between_members_ && (stream_.avail_in == 0 || *stream_.next_in != 0x1f)) break;
      if (std::exchange(is_between_members_, false)) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) break;  // It was cut short.
      if (status != Z_OK && status != Z_STREAM_END) {
        throw Refusal(
            absl::StrCat("is damaged: gzip: ", stream_.msg != nullptr ? stream_.msg : "bad data"));
      }
      is_between_members_ = status == Z_STREAM_END;
    }
    unpacked_ += size - stream_.avail_out;
    if (unpacked_ > kFreeExpansion + (offered_ - stream_.avail_in) * kMostExpansion) {
      throw Refusal(
          absl::StrCat("unpacks to over ", kMostExpansion,
                       " times its size, which is the limit; if you trust it, gunzip it"));
    }
    return size - stream_.avail_out;
  }

 private:
  void Offer(size_t size) {
    stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
    stream_.avail_in = size;
    offered_ += size;
  }

  Input::Source source_;
  std::vector<char> packed_;
  z_stream stream_{};
  uint64_t offered_ = 0;
  uint64_t unpacked_ = 0;
  bool is_between_members_ = false;
};

}  // namespace

Input::Input(Source source) : source_(std::move(source)), window_(kWindow) {
  next_ = end_ = window_.data();
  is_gzip_ = Has(2) && IsGzip(ready());
  if (!is_gzip_) return;
  source_ = [gunzip = std::make_shared<Gunzip>(source_, ready())](char* buffer, size_t size) {
    return gunzip->Read(buffer, size);
  };
  end_ = next_;
  filled_ = 0;
}

bool Input::Refill(size_t count) {
  size_t size = end_ - next_;
  std::memmove(window_.data(), next_, size);
  next_ = window_.data();
  for (size_t more = 1; size < count && more != 0;) {
    more = source_(window_.data() + size, kWindow - size);
    size += more;
    filled_ += more;
  }
  end_ = next_ + size;
  if (filled_ > kMostBytes)
    throw Refusal(absl::StrCat("is larger than the limit of ", FormatSize(kMostBytes)));
  return size >= count;
}

bool Input::Skip(uint64_t count) {
  while (count != 0 && Has(1)) count -= Take(std::min<uint64_t>(count, ready().size())).size();
  return count == 0;
}

void Input::Finish() {
  if (is_gzip_) Skip(UINT64_MAX);
}

}  // namespace vramtrace::torch_snapshot
