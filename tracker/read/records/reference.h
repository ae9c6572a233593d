// The ways in which one object can hold another. A file stores them in the compact notation of
// docs/format.md, which is decoded here and nowhere else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vramtrace::format {

struct Reference {
  enum Kind : uint8_t {
    // Variables and members. Each has a name.
    kGlobal,     // Of a module, a class or a binary, thread-local ones too.
    kLocal,      // Of a function.
    kAttribute,  // Of a Python object.
    kField,      // Of a C++ object.

    // The contents of containers.
    kIndex,    // The name is the number.
    kKey,      // The value under a string key, which is the name.
    kItem,     // Any item: its place is not known, is private, or does not matter.
    kDictKey,  // The key itself, and not its value.

    // What functions keep. The name is the variable's, if it is known.
    kCell,
    kDefaultArgument,
    kCapture,         // Of a std::function.
    kCache,           // Of functools.lru_cache.
    kGeneratorFrame,  // The name is the attribute's, such as "gi_frame".

    // LibTorch's objects have no debug information, so these are told from what is at each end.
    kGradFn,
    kGrad,
    kViewBase,
    kNextFunction,
    kLeafTensor,  // Of an AccumulateGrad node.
    kSavedTensor,
    kFunctionContext,
    kHook,

    kSignalHandler,  // The name is the signal's, such as "SIGINT".
    kStackWord,      // In a native frame, and in none of its variables.
    kOther,          // The name describes it, such as "internal".
  };

  bool IsSubscript() const { return kind == kIndex || kind == kKey || kind == kItem; }
  bool Is(Kind other_kind, std::string_view other_name) const {
    return kind == other_kind && name == other_name;
  }
  bool operator==(const Reference&) const = default;

  Kind kind = kOther;
  std::string name;
};

// From Edge::name or EdgeName::name. A name with no mark before it is decoded as kLocal, and the
// caller knows better if the edge starts at a module or a binary.
std::optional<Reference> DecodePythonEdge(std::string_view name);
std::vector<Reference> DecodeNativeEdge(std::string_view name);

}  // namespace vramtrace::format
