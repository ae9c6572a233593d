#include "tracker/record/process_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "tracker/base/settings.h"
#include "tracker/stack/modules.h"

namespace vramtrace::record {
namespace {

int32_t Rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* text = std::getenv(name);
    int32_t rank = -1;
    if (text != nullptr) std::from_chars(text, text + std::strlen(text), rank);
    if (rank >= 0) return rank;
  }
  return -1;
}

}  // namespace

format::Process DescribeProcess() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return {.pid = static_cast<uint32_t>(getpid()),
          .rank = Rank(),
          .host = host,
          .program = stack::ProgramPath(),
          .start_time = static_cast<uint64_t>(now / std::chrono::microseconds(1)),
          .fold_function = GetSettings().fold_function,
          .fold_range = GetSettings().fold_range};
}

std::string MakeProcessFolder(const std::string& output, const format::Process& process) {
  // A failure among the parents shows up below.
  for (size_t slash = 0; (slash = output.find('/', slash + 1)) != std::string::npos;) {
    mkdir(output.substr(0, slash).c_str(), 0777);
  }
  int error = mkdir(output.c_str(), 0700) == 0 ? EEXIST : errno;
  std::string host = process.host;
  std::replace(host.begin(), host.end(), '/', '_');
  const std::string stem = output + "/" + host + "-" + std::to_string(process.pid);
  for (int attempt = 1; error == EEXIST; ++attempt) {
    std::string folder = attempt == 1 ? stem : stem + "-" + std::to_string(attempt);
    if (mkdir(folder.c_str(), 0700) == 0) return folder;
    error = errno;
  }
  throw std::system_error(error, std::generic_category(), "cannot make a folder in " + output);
}

}  // namespace vramtrace::record
