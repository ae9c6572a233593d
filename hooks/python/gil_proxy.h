// Takes the GIL on a thread of our own. The caller may hold a lock that the GIL's holder waits for,
// as after a failed allocation, and CPython has no way to stop waiting. Waiting for the proxy can.
#pragma once

#include <functional>
#include <memory>

namespace vramtrace::python {

class GilProxy {
 public:
  struct Channel;

  // Null if the GIL did not come in time.
  static std::unique_ptr<GilProxy> Acquire();

  explicit GilProxy(Channel& channel) : channel_(channel) {}
  GilProxy(const GilProxy&) = delete;
  GilProxy& operator=(const GilProxy&) = delete;
  ~GilProxy();

  // Runs `work` on the proxy and waits for it. Its exceptions are passed on.
  void Run(const std::function<void()>& work);

 private:
  Channel& channel_;
};

}  // namespace vramtrace::python
