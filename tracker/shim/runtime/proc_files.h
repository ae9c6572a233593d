// Reads and parses the kernel's text files, in /proc and /sys.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tracker/shim/runtime/address.h"

namespace vramtrace {

// The file's contents, or "" if it cannot be read.
std::string ReadProcFile(const std::string& path);
// The same for /proc/self/task/THREAD/NAME.
std::string ReadThreadFile(pid_t thread, const char* name);

// These four allocate nothing. Fields are separated by one space, and a missing number is -1.
std::string_view TakeUntil(char separator, std::string_view& text);  // Consumes the separator too.
std::string_view FieldAt(std::string_view line, int index);
int64_t NumberAt(std::string_view line, int index);
int64_t NumberAfter(std::string_view lines, std::string_view label);  // Which starts a line.

// The state's letter in /proc/PID/stat, such as 'Z', or 0 if there is no such process.
char ProcessState(pid_t pid);

// Calls `visit` with each mapping's range, permissions such as "rw-p", and name.
void ForEachMapping(const std::function<void(Range, std::string_view, std::string_view)>& visit);

}  // namespace vramtrace
