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

// The last request of LibTorch's allocator that the driver refused on this thread, unless a retry
// succeeded. LibTorch empties its cache and asks again, so it is a failure only once LibTorch
// throws.
std::optional<Request> TakeRefusalOfTorch();

}  // namespace vramtrace::cuda
