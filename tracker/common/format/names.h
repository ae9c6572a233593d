// Names that are resolved offline from the program's binaries, then stored in the snapshot so
// that it can be read on a machine without them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/codec.h"

namespace vramtrace::format {

struct SourceLine {
  std::string function;  // Demangled and qualified, without parameters. Empty if unknown.
  std::string file;      // Empty without debug information.
  uint32_t line = 0;
  VRAMTRACE_RECORD(30, function, file, line)
};

// What is at one position of a module: the inlined calls, innermost first, then the function.
struct Location {
  uint32_t module = 0;
  uint64_t position = 0;
  std::vector<SourceLine> lines;
  VRAMTRACE_RECORD(31, module, position, lines)
};

// The text of a line that a report may quote.
struct SourceText {
  std::string file;
  uint32_t line = 0;
  std::string text;
  // Python only: what the line's statement assigns, and where the first of those is next deleted.
  std::vector<std::string> targets;
  uint32_t deleted_at = 0;
  VRAMTRACE_RECORD(32, file, line, text, targets, deleted_at)
};

// The type of a native node, or the function of a native frame.
struct NodeName {
  uint32_t node = 0;
  std::string type;  // For a control block, that of the object that it owns.
  std::string file;  // Where it is defined, if DWARF says.
  // Part of a standard container or function wrapper, so not worth a step of its own in a path.
  bool is_internal = false;
  VRAMTRACE_RECORD(33, node, type, file, is_internal)
};

// What the declared type says of a pointer.
enum class Ownership : uint8_t {
  kUnknown,
  kOwning,  // A unique, shared or intrusive pointer, or a container's link to its own storage.
  kRaw,     // A plain pointer, a reference or an integer.
  kWeak,    // A weak pointer.
  kNone,    // Padding, a number, an empty optional, or a stack slot of no variable in scope.
};

struct EdgeName {
  uint32_t edge = 0;
  // From a root, the variable and its fields: "Checkpoints()::store.best_weights". From a chunk,
  // the fields: ".net.encoder", or "[*]" and then the element's fields in a container's storage.
  // The fields of standard containers and smart pointers are left out, so it may be empty.
  std::string name;
  Ownership ownership = Ownership::kUnknown;
  std::string field_type;  // As a person would write it: "std::vector<at::Tensor>". May be empty.
  VRAMTRACE_RECORD(34, edge, name, ownership, field_type)
};

}  // namespace vramtrace::format
