#include "hooks/cuda/refusals.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "hooks/cuda/callers.h"
#include "hooks/cuda/driver.h"
#include "tracker/common/format/pages.h"
#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/capacity.h"
#include "tracker/shim/session/post_mortem.h"

namespace vramtrace::cuda {
namespace {

using recorder::FoldRecorder;
using recorder::Recorder;

constinit thread_local std::optional<Request> refused_to_torch;

// The failure that this thread's last request ended in, if that was not LibTorch's.
struct LastFailure {
  format::Oom oom;
  uint64_t python_stack = 0;
};
constinit thread_local LastFailure* last_failure = nullptr;

uint64_t PythonStack() {
  return stack::python_reader.hash != nullptr ? stack::python_reader.hash() : 0;
}

// An allocator such as CuPy's frees its pool and asks again before its caller hears of it.
void NoteSuccess(const Request& request) {
  if (refused_to_torch && request.bytes == refused_to_torch->bytes) {
    refused_to_torch.reset();
    FoldRecorder::Get().CountRetry();
  }
  if (last_failure == nullptr) return;
  const std::unique_ptr<LastFailure> last(std::exchange(last_failure, nullptr));
  if (last->oom.requested == request.bytes && last->python_stack == PythonStack() &&
      last->oom.device == request.device.value_or(CurrentDevice()) && !IsCalledByProgram()) {
    Recorder::Get().MarkRetry(last->oom);
  }
}

}  // namespace

CUresult Attempt(const Call& call, const Request& request, const std::function<void()>& record) {
  const auto device = [&] { return request.device ? *request.device : CurrentDevice(); };
  bool is_admitted = true;
  Guarded([&] {
    if (GetSettings().budget != 0 && request.takes_budget)
      is_admitted = session::ReserveBudget(device(), format::RoundedByDriver(request.bytes));
  });
  const CUresult result = is_admitted ? call() : CUDA_ERROR_OUT_OF_MEMORY;
  Guarded([&] {
    if (result == CUDA_SUCCESS) {
      record();
      NoteSuccess(request);
    }
    session::ReleaseReservation();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) NoteRefusal(device(), request.bytes);
  });
  return result;
}

void NoteRefusal(format::Device device, uint64_t bytes) {
  if (bytes != 0 && IsCalledByTorch()) {
    refused_to_torch = Request{bytes, device};
    return;
  }
  const std::unique_ptr<LastFailure> last(std::exchange(last_failure, nullptr));
  const std::optional<format::Oom> oom = session::RecordOom(
      {.device = device, .requested = bytes, .source = format::OomSource::kDriver});
  if (oom) last_failure = new LastFailure{*oom, PythonStack()};
}

std::optional<Request> TakeRefusalOfTorch() { return std::exchange(refused_to_torch, {}); }

CUresult GetMemoryInfo(const Call& call, size_t* free, size_t* total) {
  const CUresult result = call();
  if (result != CUDA_SUCCESS) return result;
  Guarded([&] {
    if (GetSettings().budget == 0) return;
    const auto or_most = [](const size_t* size) {
      return size != nullptr ? static_cast<int64_t>(*size) : INT64_MAX;
    };
    const session::Capacity room =
        session::UnderBudget(CurrentDevice(), {or_most(total), or_most(free)});
    if (free != nullptr) *free = room.free;
    if (total != nullptr) *total = std::min<size_t>(*total, room.total);
  });
  return result;
}

CUresult GetTotalMemory(const Call& call, size_t* total) {
  const CUresult result = call();
  Guarded([&] {
    if (result == CUDA_SUCCESS && GetSettings().budget != 0)
      *total = std::min<size_t>(*total, GetSettings().budget);
  });
  return result;
}

}  // namespace vramtrace::cuda
