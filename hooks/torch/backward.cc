// Gives the blocks of autograd's worker threads the stack of the backward() call that they work
// for. The call and its nodes have a GraphTask in common.
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <unordered_map>

#include "hooks/cuda/private_pools.h"
#include "hooks/loader/prefix_hook.h"
#include "tracker/shim/arch/calls.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/session/fold_detection.h"
#include "tracker/shim/stack/capture.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::torch {
namespace {

// A task's end is not seen, so one is forgotten when this many have begun since it was last used.
constexpr uint64_t kTasksKept = 4096;

struct Task {
  uint32_t stack = 0;
  pthread_t caller = 0;
  uint32_t callers_origin = 0;
  uint64_t last_used = 0;
};

struct Tasks {
  Mutex mutex;
  std::unordered_map<uintptr_t, Task> by_address ABSL_GUARDED_BY(mutex);
};

// A new task may reuse an old one's address, so each new task invalidates the threads' caches.
constinit std::atomic<uint64_t> task_count = 0;

struct ThreadState {
  bool is_programs = false;  // It has called backward() while working for no other call.
  uintptr_t task = 0;        // What stack::origin is for, as of `task_count`.
  uint64_t task_count = 0;
};
constinit thread_local ThreadState thread;

void BeginTask(uintptr_t address) {
  if (stack::origin == 0) thread.is_programs = true;
  const uint32_t stack = recorder::Recorder::Get().CurrentStack();
  Tasks& tasks = PerProcess<Tasks>();
  const MutexLock lock(tasks.mutex);
  const uint64_t count = ++task_count;
  tasks.by_address[address] = {stack, pthread_self(), stack::origin, count};
  if (count % kTasksKept != 0) return;
  std::erase_if(tasks.by_address,
                [&](const auto& entry) { return count - entry.second.last_used > kTasksKept; });
}

void SwitchToTask(uintptr_t address) {
  Tasks& tasks = PerProcess<Tasks>();
  const MutexLock lock(tasks.mutex);
  thread.task = address;
  thread.task_count = task_count;
  stack::origin = 0;
  const auto known = tasks.by_address.find(address);
  if (known == tasks.by_address.end()) return;
  Task& task = known->second;
  task.last_used = thread.task_count;
  // A worker that called backward() itself has that call on its own stack.
  stack::origin = task.caller == pthread_self() ? task.callers_origin : task.stack;
}

}  // namespace

// On the calling thread. The arguments are its result, the engine and the shared_ptr<GraphTask>.
VRAMTRACE_PREFIX_HOOK(ExecuteWithGraphTask,
                      "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptr",
                      const loader::Arguments& arguments) {
  Guarded([&] {
    BeginTask(Load(arguments[arch::kResultAddressArguments + 1]));
    if (stack::origin == 0) timing::Note(timing::Sign::kStep);
    if (stack::origin == 0) session::found::AddBackwardPass(!cuda::IsAnyCaptureActive());
  });
}

// Once for each node, on whichever thread runs it. It has no result. The program's own threads
// never take an origin: nothing would clear it when backward() returns.
VRAMTRACE_PREFIX_HOOK(EvaluateFunction,
                      "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptr",
                      const loader::Arguments& arguments) {
  if (thread.is_programs) return;
  const uintptr_t task = Load(arguments[1]);
  if (task == thread.task && thread.task_count == task_count.load(std::memory_order_relaxed))
    return;
  Guarded([&] { SwitchToTask(task); });
}

}  // namespace vramtrace::torch
