// Decides which parameter begins a new fold: one made in a later pass of a loop, if what the
// earlier pass made has been trained. Layers, parts and ensembles are all made before training, and
// teachers, copies and loss modules are never trained, so none of those counts. Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "tracker/shim/folds/call_path.h"
#include "tracker/shim/runtime/word_map.h"

namespace vramtrace::folds {

// How far the recording had come when a parameter was made. The recogniser only hands it back.
struct RecordingPoint {
  uint64_t time = 0;
  uint64_t block = 0;      // The parameter's own, or else the next one.
  uint64_t last_work = 0;  // The next block as the last step that used a model began.
  uint32_t stack_count = 0;
};

struct Repetition {
  RecordingPoint earlier;
  std::string earlier_text;
  Loop loop;
  bool is_first = false;  // No repetition had begun with the earlier parameter.
};

class Recogniser {
 public:
  std::optional<Repetition> AddParameter(uintptr_t tensor, const CallPath& path,
                                         const RecordingPoint& now);

  bool IsParameter(uintptr_t tensor) { return parameters_.Find(tensor) != nullptr; }

  // The version counts the changes to the tensor's values.
  void AddGradient(uintptr_t tensor, uint32_t version);

  // Where a backward pass begins. Only the first after native parameters were made is wanted.
  bool wants_training_path() const { return wants_training_path_; }
  void AddTrainingPath(const CallPath& path);

  bool has_trained() const { return newest_trained_ != 0; }

  // Some model was called. This stands in for training until a parameter has had a gradient.
  void AddModelCall() { made_before_call_ = made_; }

 private:
  // Parameters are numbered from 1 as they are made.
  struct Parameter {
    uint64_t number = 0;
    std::optional<uint32_t> version;
  };
  // A parameter that may turn out to have begun a fold.
  struct Candidate {
    uint64_t number = 0;
    uint64_t key = 0;
    CallPath path;
    RecordingPoint point;
    bool began_fold = false;
    bool has_older_trained = false;  // A parameter made before it has had a gradient since.
  };

  bool WasUsed(const Candidate& candidate) const;

  WordMap<Parameter> parameters_;
  std::deque<Candidate> candidates_;  // The first from each path since the fold began.
  bool wants_training_path_ = false;
  uint64_t made_ = 0;
  uint64_t made_before_call_ = 0;
  uint64_t newest_trained_ = 0;           // It has had a gradient.
  uint64_t newest_updated_ = 0;           // Its values have changed between two gradients.
  uint64_t oldest_trained_ = UINT64_MAX;  // Since the last parameter was made.
};

}  // namespace vramtrace::folds
