// While one lives, this thread's calls of SafeRead share the work of finding a way to read.
#pragma once

namespace vramtrace {

class ReadingScope {
 public:
  ReadingScope();
  ReadingScope(const ReadingScope&) = delete;
  ReadingScope& operator=(const ReadingScope&) = delete;
  ~ReadingScope();
};

}  // namespace vramtrace
