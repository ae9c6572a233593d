// A cancelled thread must not unwind from the tracker's code, which holds locks and has its own
// unwinder. The shim's calls to libc are covered by hooks/process/cancellation_points.cc.
#pragma once

#include <pthread.h>

namespace vramtrace {

// Puts off a cancellation of this thread, around calls into other libraries.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace vramtrace
