// Captures the calling thread's stack in two steps: a quick one that yields a hash, and a slow one
// for a hash that has not been seen.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tracker/shim/stack/modules.h"
#include "tracker/shim/stack/stack_cache.h"

namespace vramtrace::stack {

// Deeper stacks keep their innermost frames.
inline constexpr size_t kMaxPythonFrames = 512;

struct PythonFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  bool is_entry = false;
};

struct PythonStack {
  std::vector<PythonFrame> frames;  // Innermost first.
  std::string model;
  std::string layer;
};

// Reads the calling thread's Python frames, with or without the GIL.
struct PythonReader {
  uint64_t (*hash)() = nullptr;  // Differs wherever `describe` would.
  PythonStack (*describe)() = nullptr;
};
inline constinit PythonReader python_reader;

// On a backward thread, the stack of the backward() call that it now works for.
inline constinit thread_local uint32_t origin = 0;

// Never 0.
uint64_t Hash();

struct DescribedStack {
  std::shared_ptr<const ModuleList> modules;
  std::vector<uintptr_t> return_addresses;  // Innermost first.
  PythonStack python;
};

// Hold no lock of ours.
DescribedStack Describe();

}  // namespace vramtrace::stack
