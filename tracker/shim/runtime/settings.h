// The recording options, read once from the environment. docs/commands.md lists them.
#pragma once

#include <cstdint>
#include <string>

namespace vramtrace {

struct Settings {
  std::string output;  // An absolute path, so that the program may change directory.
  bool is_default_output = false;
  std::string fold_function;
  std::string fold_range;
  uint64_t max_log_bytes = uint64_t{1} << 30;
  uint64_t budget = 0;       // For each device. 0 if there is none.
  bool finds_folds = true;   // Where none is marked.
  bool may_copy = true;      // The process, for a snapshot.
  bool is_listening = true;  // For `vramtrace snapshot`.
};

const Settings& GetSettings();

}  // namespace vramtrace
