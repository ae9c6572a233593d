// What Python is destroying is on none of its lists, so for a moment all that it holds looks lost.
#pragma once

namespace vramtrace::format {

// The name of an interpreter root with no edges, which says that a snapshot came at such a moment.
inline constexpr char kDestroying[] = "objects that are being destroyed";

}  // namespace vramtrace::format
