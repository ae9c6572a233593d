// Tells the user's code from the frameworks' and the system's.
#pragma once

#include <string_view>

namespace vramtrace::rules {

bool IsUserFile(std::string_view path);
// The same for a path in one of PyTorch's snapshots, which may be shortened or from any system.
bool IsUserFileOfImport(std::string_view path);
bool IsInstalled(std::string_view path);   // By pip, conda or the system. Never the user's.
bool IsTorchFile(std::string_view path);   // A file of the Python package torch.
bool IsOwnPackage(std::string_view path);  // A file of the Python package vramtrace.
bool IsUserModule(std::string_view path);
bool IsUserSymbol(std::string_view name);

// Whether the binary is the Python interpreter or one of its own extensions, such as ctypes, whose
// native frames say nothing.
bool IsInterpreter(std::string_view module_path);

// Such a binary may have debug information, with the paths of the machine that built it.
bool IsVendorLibrary(std::string_view module_path);

inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace vramtrace::rules
