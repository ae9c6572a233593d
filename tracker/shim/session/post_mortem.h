// Records an allocation that has failed, with a snapshot if those can still be afforded.
// Call these inside Guarded(), on the thread that failed, before its stack unwinds.
#pragma once

#include <cstdint>
#include <optional>

#include "tracker/common/format/pressure.h"

namespace vramtrace::session {

struct FailedAllocation {
  format::Device device = 0;
  uint64_t requested = 0;  // 0 if it is not known.
  format::OomSource source = format::OomSource::kTorch;
  std::optional<uint64_t> allowed;  // LibTorch's own limit, if that is what refused it.
};

// A failure of unknown size that follows another with no allocation between them is that one being
// passed on, and is not recorded again.
std::optional<format::Oom> RecordOom(const FailedAllocation& failure);

}  // namespace vramtrace::session
