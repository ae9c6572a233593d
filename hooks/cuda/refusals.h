// Allocations that the driver refuses, or that the budget refuses in its name.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "hooks/cuda/handlers.h"
#include "tracker/common/format/records.h"

namespace vramtrace::cuda {

struct Request {
  uint64_t bytes = 0;
  std::optional<format::Device> device;  // The current one, unless given.
  bool takes_budget = true;
};

// Makes the call, unless the budget has no room. If it succeeds, runs `record` inside Guarded().
CUresult Attempt(const Call& call, const Request& request, const std::function<void()>& record);

// Call these inside Guarded(). `bytes` is 0 if it is not known.
void NoteRefusal(format::Device device, uint64_t bytes);

// What the driver last refused to LibTorch's allocator on this thread, unless a retry made it good.
// LibTorch empties its cache and asks again, so only its own verdict makes this a failure.
std::optional<Request> TakeRefusalOfTorch();

}  // namespace vramtrace::cuda
