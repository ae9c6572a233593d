// A file that is written in pieces, and appears whole or not at all.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tracker/common/format/temporary.h"

namespace vramtrace::exports {

class Output {
 public:
  // A path of "-" is standard output. A new file is readable by its owner alone, as a recording is.
  explicit Output(std::string path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  // The first error so far. Writes after one do nothing.
  absl::Status status() const;
  void Write(std::string_view bytes);
  absl::Status Finish();

 private:
  std::string path_;
  std::optional<format::Temporary>
      temporary_;  // None for a device or a pipe, which is written in place.
  std::FILE* file_ = nullptr;
  int error_ = 0;
};

}  // namespace vramtrace::exports
