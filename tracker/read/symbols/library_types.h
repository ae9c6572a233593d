// What is known of the classes of libstdc++ and LibTorch, so that each reads as one step.
#pragma once

#include <string_view>

#include "tracker/read/symbols/type.h"

namespace vramtrace::symbols {

class Types;

// Whether a class's fields are a library's private business, and so left out of names.
bool HidesFields(std::string_view name);

// Whether a class is part of LibTorch's machinery, whose edges the analysis names by rule.
bool IsLibTorchInternal(std::string_view name);

// Gives a container or a smart pointer its links. A class that is not laid out as its rule expects
// is left as it is.
void ApplyLibraryRules(Type& type, Types& types, int depth);

}  // namespace vramtrace::symbols
