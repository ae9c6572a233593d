// Turns the NVTX ranges whose names match --fold-range into folds. Call these inside Guarded().
#pragma once

#include <cstdint>
#include <string>

namespace vramtrace::nvtx {

bool IsFoldName(const std::string& name);

// The one copy of `text`, whose address serves as the handle of a domain or a registered string.
const std::string* Intern(const std::string& text);

// Ranges nest within one thread and one domain. The default domain is null.
void Push(const void* domain, const std::string& name);
void Pop(const void* domain);

// Any thread may end a started range. One that is no fold has the id 0, as it has without a tool.
uint64_t Start(const std::string& name);
void End(uint64_t range);

}  // namespace vramtrace::nvtx
