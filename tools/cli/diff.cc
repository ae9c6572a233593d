#include "tools/cli/commands.h"
#include "tracker/recording/recording.h"

namespace vramtrace::cli {

int Diff(const std::string& before, const std::string& after, const PrintOptions& options) {
  return Print(recording::Reader().Diff(before, after), options);
}

}  // namespace vramtrace::cli
