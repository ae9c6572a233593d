// Who this process is, and where its files go.
#pragma once

#include <string>
#include <string_view>

#include "tracker/common/format/records.h"

namespace vramtrace::recorder {

format::Process DescribeProcess();

// Makes a new folder for the process inside `output`, and returns its path. An existing one is
// never reused, as after exec or from an earlier run. Throws std::system_error.
std::string MakeProcessFolder(const std::string& output, const format::Process& process);

// Writes a file in `output` that says why this process has no log. It allocates nothing, and
// ignores errors.
void MarkUnrecorded(const std::string& output, std::string_view reason);

// Such as "fold-0003.vrt".
std::string FileName(const char* stem, uint32_t number);

}  // namespace vramtrace::recorder
