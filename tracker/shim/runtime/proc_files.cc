#include "tracker/shim/runtime/proc_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "tracker/shim/runtime/file_thread.h"

namespace vramtrace {
namespace {

std::string_view WithoutIndent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

template <class Number>
Number ParseNumber(std::string_view text, Number fallback, int base = 10) {
  std::from_chars(text.begin(), text.end(), fallback, base);
  return fallback;
}

}  // namespace

std::string ReadProcFile(const std::string& path) {
  std::string text;
  WithOwnDescriptors([&] {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    char buffer[1024];
    for (ssize_t count = 0; (count = read(fd, buffer, sizeof buffer)) > 0;) {
      text.append(buffer, count);
    }
    close(fd);
  });
  return text;
}

std::string ReadThreadFile(pid_t thread, const char* name) {
  return ReadProcFile("/proc/self/task/" + std::to_string(thread) + "/" + name);
}

std::string_view TakeUntil(char separator, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string_view FieldAt(std::string_view line, int index) {
  while (index-- > 0) TakeUntil(' ', line);
  return TakeUntil(' ', line);
}

int64_t NumberAt(std::string_view line, int index) {
  return ParseNumber<int64_t>(FieldAt(line, index), -1);
}

int64_t NumberAfter(std::string_view lines, std::string_view label) {
  while (!lines.empty()) {
    const std::string_view line = TakeUntil('\n', lines);
    if (line.starts_with(label)) return NumberAt(WithoutIndent(line.substr(label.size())), 0);
  }
  return -1;
}

// The state follows the program's name, which is in parentheses and may contain anything.
char ProcessState(pid_t pid) {
  const std::string stat = ReadProcFile("/proc/" + std::to_string(pid) + "/stat");
  const size_t end = stat.rfind(") ");
  return end != std::string::npos ? stat[end + 2] : '\0';
}

void ForEachMapping(const std::function<void(Range, std::string_view, std::string_view)>& visit) {
  // /proc/self/maps is empty once the main thread has exited.
  const std::string text = ReadProcFile("/proc/thread-self/maps");
  // Each line is: begin-end permissions offset device inode [name]
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = TakeUntil('\n', rest);
    const auto begin = ParseNumber<uintptr_t>(TakeUntil('-', line), 0, 16);
    const auto end = ParseNumber<uintptr_t>(TakeUntil(' ', line), 0, 16);
    const std::string_view permissions = TakeUntil(' ', line);
    for (int field = 0; field < 3; ++field) TakeUntil(' ', line);
    visit({begin, end}, permissions, WithoutIndent(line));
  }
}

}  // namespace vramtrace
