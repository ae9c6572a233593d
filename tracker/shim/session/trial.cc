#include "tracker/shim/session/trial.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "tracker/common/format/trial.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/host_memory.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/capacity.h"

namespace vramtrace::session {
namespace {

constexpr useconds_t kPauseInMicroseconds = 5000;
constexpr int kMostPauses = 120'000;  // Ten minutes. By then the command is gone.

struct TrialSteps {
  std::atomic<uint64_t> backward_passes = 0;
  std::atomic<uint64_t> model_calls = 0;
};

void Touch(const std::string& path) {
  close(open(path.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

}  // namespace

void EndIfTrial() {
  if (GetSettings().trial_steps != 0) kill(0, SIGKILL);
}

void NoteHostIfTrial() {
  if (GetSettings().trial_steps == 0) return;
  const HostMemory::Room room = HostMemory().Tightest();
  recorder::Recorder::Get().AddCard(
      {.device = format::kCpu, .total = room.total, .free = room.free});
}

void PauseIfTrial(bool is_forward) {
  const uint64_t first_pause = GetSettings().trial_steps;
  if (first_pause == 0) return;
  TrialSteps& steps = PerProcess<TrialSteps>();
  if (is_forward && steps.backward_passes != 0) return;
  const uint64_t done = (is_forward ? steps.model_calls : steps.backward_passes)++;
  if (done == 0 && !is_forward) Touch(GetSettings().output + "/" + format::kTrainingFile);
  if (done < first_pause || (done - first_pause) % format::kStepsBetweenPauses != 0) return;
  const std::string folder = recorder::Recorder::Get().Folder();
  if (folder.empty()) return;
  for (const format::Card& card : ReadDevices().surroundings.cards)
    recorder::Recorder::Get().AddCard(card);
  const std::string paused = folder + "/" + format::kPausedFile;
  Touch(paused);
  for (int i = 0; access(paused.c_str(), F_OK) == 0; ++i) {
    if (i == kMostPauses) raise(SIGKILL);
    usleep(kPauseInMicroseconds);
  }
}

void KeepFileForTrial(int folder, const char* path, format::Loss loss) {
  if (path == nullptr) return;
  const std::optional<std::string> problem =
      format::KeepOldFile(GetSettings().output, format::PlaceOf("self", folder, path, loss), loss);
  if (!problem) return;
  Warn(*problem);
  EndIfTrial();
}

}  // namespace vramtrace::session
