#include "tracker/shim/heap/rtti.h"

#include <array>
#include <string_view>
#include <utility>

#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

using format::NodeClass;

constexpr size_t kLongestName = 2000;
constexpr int kDeepestBase = 16;

constexpr std::array<std::pair<std::string_view, NodeClass>, 5> kKnownBases = {{
    {"N3c1010TensorImplE", NodeClass::kTensor},
    {"N3c1011StorageImplE", NodeClass::kStorage},
    {"N5torch8autograd12AutogradMetaE", NodeClass::kAutogradMeta},
    {"N5torch8autograd4NodeE", NodeClass::kAutogradNode},
    {"St16_Sp_counted_baseILN9__gnu_cxx12_Lock_policyE2EE", NodeClass::kControlBlock},
}};

// A type_info is itself polymorphic, and its own type says how it lists its bases.
std::string KindOf(uintptr_t type_info) {
  return SafeString(SafeWord(SafeWord(SafeWord(type_info) - 8) + 8), 64);
}

}  // namespace

std::string Rtti::NameOf(uintptr_t type_info) const {
  if (modules_.Find(type_info) == nullptr) return "";
  const std::string name = SafeString(SafeWord(type_info + 8), kLongestName);
  return name.starts_with('*') ? name.substr(1) : name;  // A type local to one file.
}

void Rtti::VisitBases(uintptr_t type_info, int64_t offset, int depth, DynamicType& type) const {
  const std::string name = NameOf(type_info);
  if (name.empty() || depth > kDeepestBase) return;
  if (name == "N3c1020intrusive_ptr_targetE") type.counted_base = offset;
  for (const auto& [base, node_class] : kKnownBases) {
    if (name == base && offset == 0) type.node_class = node_class;
  }
  const std::string kind = KindOf(type_info);
  if (kind == "N10__cxxabiv120__si_class_type_infoE") {
    VisitBases(SafeWord(type_info + 16), offset, depth + 1, type);
  } else if (kind == "N10__cxxabiv121__vmi_class_type_infoE") {
    const size_t count = SafeWord(type_info + 16) >> 32;
    for (size_t i = 0; i < count && i < kDeepestBase; ++i) {
      const auto flags = static_cast<int64_t>(SafeWord(type_info + 32 + i * 16));
      const bool is_virtual = (flags & 1) != 0;
      if (is_virtual) continue;
      VisitBases(SafeWord(type_info + 24 + i * 16), offset + (flags >> 8), depth + 1, type);
    }
  }
}

const DynamicType* Rtti::TypeOf(uintptr_t word) {
  if (word % 8 != 0 || modules_.Find(word) == nullptr) return nullptr;
  const auto [entry, is_new] = types_.try_emplace(word);
  DynamicType& type = entry->second;
  if (is_new) {
    const uintptr_t type_info = SafeWord(word - 8);
    if (modules_.Find(type_info) != nullptr && KindOf(type_info).starts_with("N10__cxxabiv1")) {
      type.name = NameOf(type_info);
      type.offset_to_top = static_cast<int64_t>(SafeWord(word - 16));
      type.holds_object = type.name.starts_with("St23_Sp_counted_ptr_inplace");
      if (type.offset_to_top == 0) VisitBases(type_info, 0, 0, type);
    }
  }
  return type.name.empty() ? nullptr : &type;
}

}  // namespace vramtrace::heap
