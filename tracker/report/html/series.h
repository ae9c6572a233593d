// Sums that change from event to event, in bounded room. While they fit, every event is a moment.
// After that each stretch of the run keeps its highest and lowest, whose sums are still exact.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace vramtrace::html {

class Series {
 public:
  struct Change {
    uint32_t key = 0;
    int32_t blocks = 0;
    int64_t bytes = 0;
  };

  struct Moment {
    uint64_t time = 0;
    uint64_t event = 0;  // How many there have been.
    uint64_t total = 0;
    uint32_t changes = 0;  // Since the moment before.
    bool is_pinned = false;
  };

  struct Room {
    size_t moments = 0;
    size_t changes = 0;
  };

  // What the whole run will come to.
  struct Extent {
    uint64_t events = 0;
    uint64_t end_time = 0;
  };

  Series(Room room, Extent extent) : room_(room), extent_(extent) {}

  // The changes of one moment come before its Step.
  void Add(const Change& change) {
    changes_.push_back(change);
    ++open_changes_;
  }
  void Step(uint64_t time, uint64_t event, uint64_t total);

  // Keeps the latest moment, even beyond the room.
  void Pin();

  void Finish() { Settle(); }

  const std::vector<Moment>& moments() const { return moments_; }
  const std::vector<Change>& changes() const { return changes_; }
  bool is_exact() const { return stretches_ == 0; }

 private:
  void Settle();
  void Thin(size_t first_moment, size_t first_change);
  uint64_t StretchOf(const Moment& moment) const;
  std::vector<bool> Choose(size_t first_moment) const;

  Room room_;
  Extent extent_;
  uint64_t stretches_ = 0;  // A power of two, so that halving it merges whole stretches.
  std::vector<Moment> moments_;
  std::vector<Change> changes_;
  Room settled_;
  uint32_t open_changes_ = 0;
};

}  // namespace vramtrace::html
