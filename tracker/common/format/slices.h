// Sums of slices, for the shim and the command alike.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/common/format/timing.h"

namespace vramtrace::timing {

// Times are nanoseconds since the process began recording.
using Time = int64_t;
inline constexpr Time kMicrosecond = 1000;
inline constexpr Time kMillisecond = 1000 * kMicrosecond;
inline constexpr Time kSecond = 1000 * kMillisecond;
inline constexpr Time kNever = INT64_MAX / 2;

format::Tally& TallyOf(format::Slice& slice, format::Doing doing, uint32_t stack);
format::DeviceWork& WorkOf(format::Slice& slice, format::Device device);

// Adds `factor` times the part's figures. None touches `begin`, `end` or `is_cut`.
void Add(const format::Slice& part, double factor, format::Slice& sum);
void AddGpuWork(const format::Slice& part, double factor, format::Slice& sum);
void AddIdle(const format::Slice& part, double factor, format::Slice& sum);

// The others keep their times, and lose their stacks.
void KeepLargestTallies(format::Slice& slice, size_t count);

inline bool IsWarmUp(const format::Slice& slice) { return slice.warm_up > slice.time / 2; }

// There are eight buckets to each doubling, from 256 ns.
void CountLength(Time length, std::vector<uint64_t>& lengths);
std::optional<double> MedianLength(const std::vector<uint64_t>& lengths);

}  // namespace vramtrace::timing
