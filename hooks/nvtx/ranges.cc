#include "hooks/nvtx/ranges.h"

#include <fnmatch.h>

#include <set>

#include "tracker/common/privacy/names.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::nvtx {
namespace {

struct Strings {
  Mutex mutex;
  std::set<std::string> all ABSL_GUARDED_BY(mutex);
};

// A thread has at most one open fold, so of its pushed ranges only that one matters.
struct PushedFold {
  uint32_t fold = 0;
  const void* domain = nullptr;
  uint64_t inner_ranges = 0;
};
constinit thread_local PushedFold pushed;

}  // namespace

bool IsFoldName(const std::string& name) {
  return fnmatch(GetSettings().fold_range.c_str(), name.c_str(), 0) == 0;
}

const std::string* Intern(const std::string& text) {
  Strings& strings = PerProcess<Strings>();
  const MutexLock lock(strings.mutex);
  return &*strings.all.insert(text).first;
}

void Push(const void* domain, const std::string& name) {
  if (pushed.fold == 0) {
    pushed = {static_cast<uint32_t>(Start(name)), domain};
  } else if (domain == pushed.domain) {
    ++pushed.inner_ranges;
  }
}

void Pop(const void* domain) {
  if (pushed.fold == 0 || domain != pushed.domain) return;
  if (pushed.inner_ranges > 0) {
    --pushed.inner_ranges;
    return;
  }
  End(pushed.fold);
  pushed = {};
}

uint64_t Start(const std::string& name) {
  return !name.empty() && IsFoldName(name) ? session::BeginFold(privacy::MaskWords(name)) : 0;
}

void End(uint64_t range) {
  if (range != 0 && range <= UINT32_MAX) session::EndFold(static_cast<uint32_t>(range));
}

}  // namespace vramtrace::nvtx
