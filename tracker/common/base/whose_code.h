// Tells the user's code from the frameworks' and the system's.
#pragma once

#include <string_view>

#include "tracker/common/format/records.h"

namespace vramtrace::rules {

bool IsUserFile(std::string_view path);
bool IsOwnPackage(std::string_view path);  // A file of the Python package vramtrace.
bool IsUserModule(std::string_view path);
bool IsUserSymbol(std::string_view name);

// Whether the binary is the Python interpreter or one of its own extensions, such as ctypes, whose
// native frames say nothing.
bool IsInterpreter(std::string_view module_path);

// What a block that was allocated beneath this frame is for, or kUnknown.
format::Role RoleOfFrame(std::string_view function, std::string_view file);

inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace vramtrace::rules
