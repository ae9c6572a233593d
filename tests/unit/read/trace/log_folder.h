// A process's folder with a log that a test writes by hand.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <string>

#include "tracker/common/format/chunk.h"
#include "tracker/read/trace/open.h"

namespace vramtrace::trace {

class LogFolder {
 public:
  LogFolder() { std::filesystem::create_directories(path_); }
  ~LogFolder() { std::filesystem::remove_all(path_); }

  template <class... Records>
  void Append(const Records&... records) {
    (format::Encode(records, records_), ...);
  }

  const std::string& path() const { return path_; }
  void Clear() { records_.clear(); }

  void Save() const {
    std::string file = format::EncodeHeader(format::FileKind::kLog);
    format::AppendChunk(records_, file);
    ASSERT_EQ(format::WriteWholeFile(file, path_ + "/" + format::kLogFile), 0);
  }

  std::unique_ptr<Trace> Open() const {
    Save();
    return OpenTrace(path_).value();
  }

 private:
  std::string path_ = testing::TempDir() + "vramtrace-history-" + std::to_string(getpid());
  std::string records_;
};

}  // namespace vramtrace::trace
