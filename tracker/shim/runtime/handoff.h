// Hands work to another thread, and waits for it. One thread asks, and one serves.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>

namespace vramtrace {

class Handoff {
 public:
  // Throws what `work` throws.
  void Run(const std::function<void()>& work);
  // The server may destroy this object as soon as Serve() returns.
  void Leave() { Become(kLeft); }

  // Returns after Leave().
  void Serve() noexcept;

 private:
  enum Phase : uint32_t { kIdle, kWorking, kLeft };

  void Become(Phase phase);

  std::atomic<uint32_t> phase_ = kIdle;
  const std::function<void()>* work_ = nullptr;
  std::exception_ptr error_;
};

}  // namespace vramtrace
