// Writes Perfetto's own format: a protobuf of TrackDescriptor and TrackEvent packets.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tracker/report/export/output.h"

namespace vramtrace::exports {

// Times are nanoseconds since the Unix epoch, which lines up a job's processes. Events may come in
// any order.
class PerfettoWriter {
 public:
  enum class Track : uint64_t {};
  enum class Unit : uint8_t { kNone = 0, kBytes = 3 };  // As Perfetto numbers them.

  struct Argument {
    std::string name;
    std::variant<int64_t, std::string> value;
  };
  using Arguments = std::vector<Argument>;

  struct Slice {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::string name;
    Arguments arguments;
  };

  explicit PerfettoWriter(Output& output) : output_(output) {}

  // Perfetto tells processes by pid alone, so one that is 0 or taken is replaced.
  Track AddProcess(uint32_t pid, std::string_view name);
  Track AddTrack(Track parent, std::string_view name);
  // Counters with the same `scale`, unless it is empty, are drawn against one axis.
  Track AddCounter(Track parent, std::string_view name, Unit unit, std::string_view scale = "");

  // They may overlap: those that do not nest go on further tracks of the same name.
  void AddSlices(Track parent, std::string_view track_name, std::vector<Slice> slices);
  void Instant(Track track, uint64_t time, std::string_view name, const Arguments& arguments);
  void Count(Track counter, uint64_t time, int64_t value);

 private:
  Track Describe(std::string descriptor);
  void Event(Track track, uint64_t time, int type, std::string_view name = "",
             const Arguments& arguments = {});
  void Packet();

  Output& output_;
  uint64_t tracks_ = 0;
  std::set<uint32_t> pids_;
  std::string event_;  // These two are reused for each packet.
  std::string packet_;
};

}  // namespace vramtrace::exports
