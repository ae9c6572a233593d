// How `vramtrace snapshot` asks a running process for one. Both map this file, which only the
// process's owner can open, and wait on its words.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramtrace::format {

inline constexpr char kControlFile[] = "control";

// Each asker adds one to `asked`, and that is its ticket.
struct Control {
  std::atomic<uint32_t> asked;
  std::atomic<uint32_t> bell;      // Changed to wake the process's listener.
  std::atomic<uint32_t> accepted;  // The last ticket that it has seen,
  std::atomic<uint32_t> served;    // and that it has finished with.
  char file[48];                   // The snapshot that it wrote then, or empty if that failed.
};

}  // namespace vramtrace::format
