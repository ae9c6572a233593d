#include "hooks/python/gil_proxy.h"

#include <exception>
#include <utility>

#include "hooks/python/api.h"
#include "tracker/base/guard.h"
#include "tracker/base/own_thread.h"

namespace vramtrace::python {

// The proxy frees it, once the caller has left.
struct GilProxy::Channel {
  enum Phase : uint32_t { kWaiting, kIdle, kWorking, kLeft };
  std::atomic<uint32_t> phase = kWaiting;
  const std::function<void()>* work = nullptr;
  std::exception_ptr error;
};

namespace {

using Channel = GilProxy::Channel;

// Longer than another snapshot holds it.
constexpr std::chrono::seconds kPatience(5);

struct State {
  std::atomic<int> overdue = 0;  // Proxies that were given up on, and still wait.
};

void Set(Channel& channel, Channel::Phase phase) {
  channel.phase = phase;
  WakeAll(channel.phase);
}

[[gnu::noinline]] void Serve(Channel& channel) noexcept {
  uint32_t phase = Channel::kWaiting;
  if (!channel.phase.compare_exchange_strong(phase, Channel::kIdle)) --PerProcess<State>().overdue;
  WakeAll(channel.phase);
  while ((phase = channel.phase) != Channel::kLeft) {
    if (phase == Channel::kIdle) {
      WaitWhile(channel.phase, phase);
      continue;
    }
    try {
      (*channel.work)();
    } catch (...) {
      channel.error = std::current_exception();
    }
    Set(channel, Channel::kIdle);
  }
  delete &channel;
}

// A finalising interpreter ends the thread in PyGILState_Ensure, so this frame has no cleanup.
void* Body(void* channel) {
  NameOwnThread();
  vramtrace::internal::in_tracker = true;
  const int state = py.PyGILState_Ensure();
  Serve(*static_cast<Channel*>(channel));
  py.PyGILState_Release(state);
  return nullptr;
}

}  // namespace

std::unique_ptr<GilProxy> GilProxy::Acquire() {
  State& state = PerProcess<State>();
  if (state.overdue > 0) return nullptr;
  auto* channel = new Channel;
  const std::optional<pthread_t> thread = StartOwnThread(Body, channel);
  if (!thread) {
    delete channel;
    return nullptr;
  }
  pthread_detach(*thread);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (channel->phase == Channel::kWaiting && std::chrono::steady_clock::now() < deadline)
    WaitWhile(channel->phase, Channel::kWaiting, std::chrono::milliseconds(100));
  if (uint32_t phase = Channel::kWaiting;
      channel->phase.compare_exchange_strong(phase, Channel::kLeft)) {
    ++state.overdue;
    return nullptr;
  }
  return std::make_unique<GilProxy>(*channel);
}

GilProxy::~GilProxy() { Set(channel_, Channel::kLeft); }

void GilProxy::Run(const std::function<void()>& work) {
  channel_.work = &work;
  Set(channel_, Channel::kWorking);
  while (channel_.phase == Channel::kWorking) WaitWhile(channel_.phase, Channel::kWorking);
  if (channel_.error) std::rethrow_exception(std::exchange(channel_.error, nullptr));
}

}  // namespace vramtrace::python
