// What the rest of the shim tells --timing. None of it happens for each allocation or launch.
// Call these inside Guarded(), with no lock of ours.
#pragma once

#include <cstdint>

namespace vramtrace::timing {

enum class Sign : uint8_t {
  kFoldBegins,  // A marked one, on this thread.
  kStep,        // This thread calls backward().
  kContext,     // The driver is about to make a context, or hand one out.
  kGraph,       // A CUDA graph is about to be captured or instantiated.
  kLate,        // The shim was loaded into a running program.
  kAlone,       // A call follows that another thread would change, such as unshare().
  kNotAlone,    // It has returned.
  kPause,
  kResume,
  kResumeAfterFold,
  kExit,
};

// Null unless --timing is on.
using Listener = void (*)(Sign);
inline constinit Listener listener = nullptr;

inline void Note(Sign sign) {
  if (listener != nullptr) listener(sign);
}

// Keeps a snapshot's time out of the program's.
class Pause {
 public:
  explicit Pause(bool ends_fold = false) : ends_fold_(ends_fold) { Note(Sign::kPause); }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { Note(ends_fold_ ? Sign::kResumeAfterFold : Sign::kResume); }

 private:
  bool ends_fold_;
};

}  // namespace vramtrace::timing
