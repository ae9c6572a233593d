#include "tracker/shim/runtime/handoff.h"

#include <utility>

#include "tracker/shim/runtime/own_thread.h"

namespace vramtrace {

void Handoff::Run(const std::function<void()>& work) {
  work_ = &work;
  Become(kWorking);
  while (phase_ == kWorking) WaitWhile(phase_, kWorking);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Handoff::Serve() noexcept {
  for (uint32_t phase = phase_; phase != kLeft; phase = phase_) {
    if (phase == kIdle) {
      WaitWhile(phase_, kIdle);
      continue;
    }
    try {
      (*work_)();
    } catch (...) {
      error_ = std::current_exception();
    }
    Become(kIdle);
  }
}

void Handoff::Become(Phase phase) {
  phase_ = phase;
  WakeAll(phase_);
}

}  // namespace vramtrace
