// Decides which folds get a holder graph. It reads no clock: it is told how long things took.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>

#include "tracker/common/format/records.h"

namespace vramtrace::session {

// Beyond the first few, graphs get a twentieth of the program's time.
inline constexpr int kRunTimePerGraphTime = 20;

// VRAMTRACE_GRAPH_EVERY, or 0 if graphs are spaced by time.
uint32_t GraphEvery();

class Pacer {
 public:
  using Duration = std::chrono::microseconds;
  enum class Due : uint8_t {
    kNothing,
    kGraph,  // If any block needs one.
    kWhole,  // The same, and a file that stands alone in any case.
  };

  explicit Pacer(uint32_t every) : every_(every) {}

  // `work` is the program's own time since the fold before ended.
  Due EndFold(Duration work, std::span<const format::Usage> usage);
  void AddGraph(Duration cost);

 private:
  struct Trend {
    int64_t live = 0;
    int64_t step = 0;  // In the last fold.
    int64_t live_at_graph = 0;
    int64_t rate = 0;    // The growth that the last graph explains.
    int64_t excess = 0;  // Beyond that, of late.
  };

  Due ByTime(Duration work) const;
  bool IsSurprising(std::span<const format::Usage> usage);

  const uint32_t every_;
  int64_t folds_ = 0;
  int64_t folds_at_graph_ = 0;
  int surprises_ = 0;
  Duration work_{};
  Duration spent_{};
  Duration last_cost_{};
  std::map<format::Device, Trend> trends_;
};

}  // namespace vramtrace::session
