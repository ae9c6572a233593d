#include "hooks/python/gil_proxy.h"

#include "hooks/python/api.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/handoff.h"
#include "tracker/shim/runtime/own_thread.h"

namespace vramtrace::python {

// The proxy frees it, once the caller has left.
struct GilProxy::Channel {
  enum Phase : uint32_t { kWaiting, kServing, kGivenUp };
  std::atomic<uint32_t> phase = kWaiting;
  Handoff handoff;
};

namespace {

using Channel = GilProxy::Channel;

// Longer than another snapshot holds it.
constexpr std::chrono::seconds kLongestGilWait(5);

struct ProxyState {
  std::atomic<int> overdue = 0;  // Proxies that were given up on, and still wait.
};

[[gnu::noinline]] void Serve(Channel& channel) noexcept {
  if (uint32_t phase = Channel::kWaiting;
      channel.phase.compare_exchange_strong(phase, Channel::kServing)) {
    WakeAll(channel.phase);
    channel.handoff.Serve();
  } else {
    --PerProcess<ProxyState>().overdue;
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
  ProxyState& state = PerProcess<ProxyState>();
  if (state.overdue > 0) return nullptr;
  auto* channel = new Channel;
  const std::optional<pthread_t> thread = StartOwnThread(Body, channel);
  if (!thread) {
    delete channel;
    return nullptr;
  }
  pthread_detach(*thread);
  const auto deadline = std::chrono::steady_clock::now() + kLongestGilWait;
  while (channel->phase == Channel::kWaiting && std::chrono::steady_clock::now() < deadline)
    WaitWhile(channel->phase, Channel::kWaiting, std::chrono::milliseconds(100));
  if (uint32_t phase = Channel::kWaiting;
      channel->phase.compare_exchange_strong(phase, Channel::kGivenUp)) {
    ++state.overdue;
    return nullptr;
  }
  return std::make_unique<GilProxy>(*channel);
}

GilProxy::~GilProxy() { channel_.handoff.Leave(); }

void GilProxy::Run(const std::function<void()>& work) { channel_.handoff.Run(work); }

}  // namespace vramtrace::python
