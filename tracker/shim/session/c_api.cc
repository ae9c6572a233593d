// The public C functions, but for vramtrace_analyze.
#include <vramtrace/c_api.h>

#include <algorithm>

#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/session/session.h"

namespace {

using vramtrace::Guarded;
using vramtrace::recorder::BlockTable;
using vramtrace::recorder::Recorder;
using vramtrace::session::Footprint;
using vramtrace::session::probes;

const char* OrEmpty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace

uint64_t vramtrace::session::Footprint() {
  uint64_t bytes = 0;
  Guarded([&] {
    bytes = Recorder::Get().Query(&BlockTable::FootprintOutsidePools);
    if (probes.live_pools == nullptr) return;
    for (const auto& pool : probes.live_pools()) bytes += std::max<int64_t>(pool.reserved, 0);
  });
  return bytes;
}

uint32_t vramtrace_fold_begin(const char* name) {
  uint32_t fold = 0;
  Guarded([&] { fold = vramtrace::session::BeginFold(OrEmpty(name)); });
  return fold;
}

void vramtrace_fold_end(uint32_t fold) {
  Guarded([&] { vramtrace::session::EndFold(fold); });
}

const char* vramtrace_snapshot(const char* name) {
  const std::string* path = nullptr;
  Guarded(
      [&] { path = new std::string(vramtrace::session::TakeRequestedSnapshot(OrEmpty(name))); });
  return path != nullptr ? path->c_str() : nullptr;
}

int vramtrace_own(const char* name, const void* address) {
  bool found = false;
  Guarded(
      [&] { found = Recorder::Get().SetGivenName(vramtrace::AddressOf(address), OrEmpty(name)); });
  return found ? 1 : 0;
}

uint64_t vramtrace_reclaim(void (*empty_cache)()) {
  const uint64_t before = Footprint();
  for (const auto step : {probes.reclaim_in_python, empty_cache, probes.trim_pools}) {
    if (step != nullptr) step();
  }
  return before - std::min(before, Footprint());
}
