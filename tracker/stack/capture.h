// Captures the calling thread's stack in two steps: a quick one that yields a hash, and a slow one
// for a hash that has not been seen.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tracker/stack/modules.h"

namespace vramtrace::stack {

// Deeper stacks keep their innermost frames.
inline constexpr size_t kMaxNativeFrames = 512;
inline constexpr size_t kMaxPythonFrames = 512;

// Folds `word` into `hash`. Stacks are told apart by this 64-bit hash alone.
inline uint64_t Mix(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word} * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product) + static_cast<uint64_t>(product >> 64) + word;
}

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

struct RawStack {
  uint64_t hash;
  size_t depth;
  std::array<uintptr_t, kMaxNativeFrames> return_addresses;
};

void Capture(RawStack& stack);

struct DescribedStack {
  std::shared_ptr<const ModuleList> modules;
  PythonStack python;
};

// Hold no lock of ours.
DescribedStack Describe();

}  // namespace vramtrace::stack
