// Wraps the driver's functions that can hold a thread up, as the program looks them up, to show the
// sampler which one the trainer is in. Launches have no wrapper.
#include <array>
#include <string_view>
#include <utility>

#include "hooks/loader/lookups.h"
#include "hooks/timing/gpu_trace.h"
#include "hooks/timing/native_marks.h"
#include "hooks/timing/timing.h"
#include "hooks/timing/trainer.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/stack/capture.h"

namespace vramtrace::timing {
namespace {

using format::Doing;

// All of these have at most six parameters, which are integers or pointers.
using Word = uint64_t;
using Function = int(Word, Word, Word, Word, Word, Word);

struct Row {
  std::string_view name;  // Without its suffixes.
  Doing doing;
};

// Only the Python stack can tell cuDNN's waits for an event from others.
constexpr Row kRows[] = {
    {"cuStreamSynchronize", Doing::kSynchronizing},
    {"cuCtxSynchronize", Doing::kSynchronizing},
    {"cuEventSynchronize", Doing::kTuning},
    {"cuMemcpy", Doing::kSynchronizing},
    {"cuMemcpyAsync", Doing::kSynchronizing},
    {"cuMemcpyDtoH", Doing::kReadingBack},
    {"cuMemcpyDtoHAsync", Doing::kReadingBack},
    {"cuMemcpyHtoD", Doing::kUploading},
    {"cuMemcpyHtoDAsync", Doing::kUploading},
    {"cuMemAlloc", Doing::kAllocating},
    {"cuMemAllocPitch", Doing::kAllocating},
    {"cuMemAllocManaged", Doing::kAllocating},
    {"cuMemAllocAsync", Doing::kAllocating},
    {"cuMemAllocFromPoolAsync", Doing::kAllocating},
    {"cuMemAllocHost", Doing::kAllocating},
    {"cuMemHostAlloc", Doing::kAllocating},
    {"cuMemHostRegister", Doing::kAllocating},
    {"cuMemCreate", Doing::kAllocating},
    {"cuMemMap", Doing::kAllocating},
    {"cuMemSetAccess", Doing::kAllocating},
    {"cuMemFree", Doing::kFreeing},
    {"cuMemFreeHost", Doing::kFreeing},
    {"cuMemHostUnregister", Doing::kFreeing},
    {"cuMemUnmap", Doing::kFreeing},
    {"cuMemRelease", Doing::kFreeing},
    {"cuMemPoolTrimTo", Doing::kFreeing},
    // Another profiler's first calls, if it finds CUPTI through dlsym.
    {"cuptiActivityRegisterCallbacks", Doing::kComputing},
    {"cuptiActivityRegisterTimestampCallback", Doing::kComputing},
    {"cuptiActivitySetAttribute", Doing::kComputing},
    {"cuptiActivityEnable", Doing::kComputing},
    {"cuptiActivityEnableContext", Doing::kComputing},
    {"cuptiFinalize", Doing::kComputing},
};
constexpr const Row* kStreamWait = &kRows[0];

// LibTorch's blocking copy is an asynchronous one, and at once a wait for its stream.
constexpr Time kCopyToWait = 200 * kMicrosecond;
struct LastCopy {
  std::atomic<Doing> doing = Doing::kSynchronizing;
  std::atomic<Time> end = 0;
};
constinit LastCopy last_copy;

const Row* RowOf(std::string_view name) {
  name = name.substr(0, name.find('_'));
  for (const Row& row : kRows) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

// Publishes the call. Returns the field that it set, or null if this thread is not sampled.
std::atomic<Doing>* Enter(const Row& row) {
  const bool is_wait = row.doing == Doing::kSynchronizing || row.doing == Doing::kReadingBack;
  if (is_wait && stack::origin == 0 && !IsTrainer()) BecomeTrainer(false);
  if (!IsTrainer() && stack::origin == 0) return nullptr;
  std::atomic<Doing>& place = IsTrainer() ? trainer_status.own : trainer_status.backward;
  const bool ends_copy = &row == kStreamWait && Now() - last_copy.end < kCopyToWait;
  place = ends_copy ? last_copy.doing.load() : row.doing;
  return &place;
}

void Leave(const Row& row, std::atomic<Doing>& place) {
  place = Doing::kComputing;
  const bool is_copy = row.doing == Doing::kReadingBack || row.doing == Doing::kUploading;
  last_copy.doing = row.doing;
  last_copy.end = is_copy ? Now() : -kSecond;
  MarkIfWanted();
}

struct Binding {
  std::atomic<void*> real = nullptr;
  std::atomic<const Row*> row = nullptr;
};
constinit std::array<Binding, 192> bindings;

[[gnu::noinline]] int Call(Word a, Word b, Word c, Word d, Word e, Word f, const Binding& binding) {
  const Row& row = *binding.row;
  std::atomic<Doing>* place = nullptr;
  Guarded([&] {
    if (row.doing == Doing::kComputing) return gpu::GiveWay();
    place = Enter(row);
  });
  const int result = reinterpret_cast<Function*>(binding.real.load())(a, b, c, d, e, f);
  if (place != nullptr) Guarded([&] { Leave(row, *place); });
  return result;
}

template <size_t... kIndex>
constexpr auto Wrappers(std::index_sequence<kIndex...> /*indices*/) {
  return std::array<Function*, sizeof...(kIndex)>{
      [](Word a, Word b, Word c, Word d, Word e, Word f) {
        return Call(a, b, c, d, e, f, bindings[kIndex]);
      }...};
}

void* Wrap(const char* name, void* found) {
  static constexpr auto kWrappers = Wrappers(std::make_index_sequence<bindings.size()>());
  // The shim's own lookups, and CUPTI's as it starts, get the function itself.
  bool is_programs = false;
  Guarded([&] { is_programs = true; });
  for (size_t i = 0; is_programs && i < bindings.size(); ++i) {
    void* bound = nullptr;
    if (!bindings[i].real.compare_exchange_strong(bound, found) && bound != found) continue;
    bindings[i].row = RowOf(name);
    if (RowOf(name)->doing == Doing::kSynchronizing) trainer_status.sees_waits = true;
    return reinterpret_cast<void*>(kWrappers[i]);
  }
  return found;
}

}  // namespace

void WrapBlockingDriverCalls() {
  loader::lookup_filter = {[](const char* name) { return RowOf(name) != nullptr; }, Wrap};
}
}  // namespace vramtrace::timing
