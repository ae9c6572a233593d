#include "hooks/timing/native_marks.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "hooks/loader/prefix_hook.h"
#include "hooks/python/api.h"
#include "hooks/timing/trainer.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/hash.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::timing {
namespace {

using format::Doing;

constexpr size_t kMostMarks = 1024;

struct Mark {
  enum Kind : uint8_t { kSampled, kLoader, kWait };
  Kind kind;
  Time time;
  stack::DescribedStack stack;
};

struct Marks {
  Mutex mutex;
  std::vector<Mark> list ABSL_GUARDED_BY(mutex);
};

constinit std::atomic<bool> is_wanted = false;

bool IsNative() { return IsOn() && python::py.layout.minor == 0; }

bool IsWanted() { return is_wanted.load(std::memory_order_relaxed) && IsTrainer(); }

void RecordMark(Mark::Kind kind) {
  is_wanted = kind == Mark::kWait;  // The next mark ends a wait.
  Mark mark{kind, Now()};
  if (kind != Mark::kLoader) mark.stack = stack::Describe();
  Marks& marks = PerProcess<Marks>();
  const MutexLock lock(marks.mutex);
  if (marks.list.size() < kMostMarks) marks.list.push_back(std::move(mark));
}

// Drops the frameworks' frames inside the program's innermost, and returns whether there were any.
bool Trim(stack::DescribedStack& described) {
  std::vector<uintptr_t>& calls = described.return_addresses;
  std::erase_if(calls, [&](uintptr_t call) {
    const stack::LoadedModule* module = described.modules->Find(call);
    return module == nullptr || module->is_shim;
  });
  const auto users = std::find_if(calls.begin(), calls.end(), [&](uintptr_t call) {
    return rules::IsUserModule(described.modules->Find(call)->file.path);
  });
  const bool has_framework = users != calls.begin();
  if (users != calls.end()) calls.erase(calls.begin(), users);
  return has_framework;
}

}  // namespace

void MarkIfWanted() {
  if (IsWanted()) RecordMark(Mark::kSampled);
}

void NativeStackMatcher::Add(const Sample& sample) {
  samples_.push_back(sample);
  is_wanted = true;
}

void NativeStackMatcher::HandOn(Time until, uint32_t stack, Merger& merger) {
  for (; !samples_.empty() && samples_.front().time < until; samples_.pop_front()) {
    Sample& sample = samples_.front();
    sample.stack = wait_stack_ != 0 ? wait_stack_ : stack;
    if (sample.doing == Doing::kComputing && wait_stack_ != 0) {
      if (is_users_wait_) sample.doing = Doing::kMaybeAwaitingBatch;
    } else if (sample.doing == Doing::kComputing && has_loader_ && stack != 0) {
      sample.doing = Doing::kMaybeLoading;
    }
    merger.Add(sample);
  }
}

void NativeStackMatcher::MatchStacks(SliceLog& log, Time latest, Merger& merger) {
  std::vector<Mark> fresh;
  {
    Marks& marks = PerProcess<Marks>();
    const MutexLock lock(marks.mutex);
    fresh.swap(marks.list);
  }
  for (Mark& mark : fresh) {
    uint32_t id = 0;
    bool is_users_wait = false;
    if (mark.kind != Mark::kLoader) {
      is_users_wait = !Trim(mark.stack) && mark.kind == Mark::kWait;
      uint64_t hash = mark.stack.modules->unloads;
      for (const uintptr_t call : mark.stack.return_addresses) hash = Mix(hash, call);
      id = log.StackId(hash | 1, [&] { return mark.stack; });
    }
    // What came before a loader's first call, or before a wait in it, was no part of it.
    HandOn(mark.time, is_users_wait ? 0 : id, merger);
    has_loader_ |= mark.kind == Mark::kLoader;
    wait_stack_ = mark.kind == Mark::kWait ? id : 0;
    is_users_wait_ = is_users_wait;
  }
  HandOn(latest, 0, merger);
}

VRAMTRACE_PREFIX_HOOK_IF(IsNative, MakeTensor, "_ZN3c1010TensorImplC",
                         const loader::Arguments& /*arguments*/) {
  if (IsWanted()) Guarded(MarkIfWanted);
}

// The rest of a data loader is templates, which the program has compiled into itself.
#define VRAMTRACE_MARK_AT(Name, prefix, kind)                                                \
  VRAMTRACE_PREFIX_HOOK_IF(IsNative, Name, prefix, const loader::Arguments& /*arguments*/) { \
    if (IsTrainer()) Guarded([] { RecordMark(Mark::kind); });                                \
  }
VRAMTRACE_MARK_AT(Random, "_ZN5torch4data8samplers13RandomSampler4next", kLoader)
VRAMTRACE_MARK_AT(Sequential, "_ZN5torch4data8samplers17SequentialSampler4next", kLoader)
VRAMTRACE_MARK_AT(Stream, "_ZN5torch4data8samplers13StreamSampler4next", kLoader)
VRAMTRACE_MARK_AT(SharedRandom, "_ZN5torch4data8samplers24DistributedRandomSampler4next", kLoader)
VRAMTRACE_MARK_AT(SharedSequential, "_ZN5torch4data8samplers28DistributedSequentialSampler4next",
                  kLoader)
VRAMTRACE_MARK_AT(Wait, "_ZNSt18condition_variable4wait", kWait)
VRAMTRACE_MARK_AT(TimedWait, "pthread_cond_clockwait", kWait)

}  // namespace vramtrace::timing
