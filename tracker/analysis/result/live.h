// A run as its logs stand at one moment, for `watch`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracker/analysis/result/live_at_end.h"
#include "tracker/common/format/pressure.h"

namespace vramtrace::analysis {

// The spans last until the logs are next read.
struct LiveProcess {
  format::Process process;
  run::ProcessState state = run::ProcessState::kUnknown;
  bool is_rank = false;
  uint64_t time = 0;                 // Of its last record.
  uint64_t silence = 0;              // Since then.
  std::string error;                 // Why its log could be read no further.
  std::string failure;               // Why the tracker stopped, if it did.
  std::vector<format::Usage> usage;  // `live` is as its last fold ended, once it has exited.
  std::span<const format::Fold> folds;
  std::span<const format::Oom> ooms;
};

struct LiveRun {
  enum Stage : uint8_t {
    kNoFolder,
    kNoRecording,
    kGoing,
    kOver,
    kSilent,  // What has not ended is on other hosts, and has long written nothing.
  };
  Stage stage = kNoFolder;
  std::string folder;
  std::vector<LiveProcess> processes;  // The most in need of attention first.
  std::optional<LiveAtEnd> detail;     // Of the first.
};

}  // namespace vramtrace::analysis
