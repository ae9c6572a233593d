// What the shim does as it is loaded, and as the process exits.
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::session {
namespace {

// Without this, a report would take the process for killed, or not know of it.
void RecordFailure(std::string_view reason) {
  try {
    if (recorder::Recorder::Get().Abandon(reason)) return;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no recorder.
  }
  recorder::MarkUnrecorded(GetSettings().output, reason);
}

// Before the program can change its environment or its directory.
[[gnu::constructor(102)]] void Start() {
  Guarded([] {
    GetSettings();
    on_stop = RecordFailure;
  });
}

[[gnu::destructor]] void Finish() {
  Guarded([] {
    EndOfProgram();
    FinishSnapshots();
    recorder::Recorder& recorder = recorder::Recorder::Get();
    recorder.Close();
    if (GetSettings().is_default_output && !recorder.Folder().empty()) {
      Warn("to read what was recorded, run: vramtrace report " + GetSettings().output);
    }
  });
}

}  // namespace
}  // namespace vramtrace::session
