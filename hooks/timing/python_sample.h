// Reads another thread's Python frames as it runs, without the GIL. Every read goes through the
// kernel, so a frame that is torn or freed meanwhile can only spoil one sample. Not thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>

#include "tracker/shim/timing/merger.h"
#include "tracker/shim/timing/slice_log.h"

namespace vramtrace::timing {

class PythonSampler {
 public:
  // Gives the sample the innermost line of the user's, and refines what it is doing. Returns false
  // if the thread is a DataLoader's worker.
  bool Read(uintptr_t thread_state, SliceLog& log, Sample& sample);

 private:
  struct Code {
    uint32_t epoch = 0;
    uint32_t tags = 0;
    std::string function;
    std::string file;
  };

  // A thread's frames lie side by side, so one read gives several.
  static constexpr size_t kPieceBytes = 2048;
  struct Piece {
    uintptr_t address = 0;
    std::array<char, kPieceBytes> bytes;
  };

  template <class T = uintptr_t>
  T Fetch(uintptr_t address);
  const Code* CodeAt(uintptr_t address);

  std::array<Piece, 4> pieces_;
  size_t next_piece_ = 0;
  std::unordered_map<uintptr_t, Code> codes_;
};

}  // namespace vramtrace::timing
