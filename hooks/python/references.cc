#include "hooks/python/references.h"

#include <algorithm>

#include "hooks/python/objects.h"
#include "tracker/shim/arch/linux.h"

namespace vramtrace::python {
namespace {

using heap::kNoNode;
using heap::NodeId;

// The start of NumPy's PyArrayObject, the same in 1 and 2.
struct Array : Object {
  char* data;
  int dimensions;
  ssize_t* sizes;
  ssize_t* strides;
  Object* base;
  Object* data_type;
  int flags;
};
constexpr int kOwnsData = 4;
constexpr size_t kDataTypeLetter = 25;
constexpr size_t kLargestPooled = 10;  // A list or dict with no more items has none from malloc.

// The flag is a byte near the start of the data type in NumPy 1, and a word further on in NumPy 2.
bool HasObjectFields(const Array& array) {
  const auto old_flags = FieldOf<uint8_t>(array.data_type, kDataTypeLetter + 2);
  return ((old_flags != 0 ? old_flags : FieldOf<uint64_t>(array.data_type, 32)) & 1) != 0;
}

bool OwnsData(const Array& array) {
  return (array.flags & kOwnsData) != 0 && array.data_type != nullptr;
}

}  // namespace

const References::Traits& References::TraitsOf(const Type* type) {
  if (const Traits* known = traits_by_type_.Get(AddressOf(type), nullptr)) return *known;
  Traits traits{.is_array = FindBase(type, "numpy.ndarray") != nullptr,
                .is_module = FindBase(type, "Module") != nullptr,
                .is_optimizer = FindBase(type, "Optimizer") != nullptr};
  for (const Type* base = type; base != nullptr && traits.native_bytes == 0; base = base->base) {
    // A base's dealloc is the mark of an extension. ctypes, built in or not, holds addresses too.
    if (!graph_.interpreter.Contains(AddressOf(base->dealloc)) || base == py.PyCapsule_Type ||
        std::string_view(base->name) == "_ctypes._CData") {
      traits.native_bytes = base->basic_size;
    }
  }
  traits.is_plain = (type->flags & kHasCollector) == 0 && traits.native_bytes <= sizeof(Object);
  traits_by_type_.Insert(AddressOf(type), &traits_.emplace_back(traits));
  return traits_.back();
}

NodeId References::TargetOf(Object* object) const {
  if (object->type != py.PyLong_Type || FieldOf<ssize_t>(object, offset::kIntegerDigitCount) <= 1)
    return kNoNode;
  int overflow = 0;
  return graph_.targets.Find(py.PyLong_AsLongLongAndOverflow(object, &overflow));
}

bool References::MayHoldBlock(Object* object) {
  // A static type that is not ready yet has no type.
  if (object == nullptr || object->type == nullptr || object->type == py.PyUnicode_Type)
    return false;
  if (object->type == py.PyLong_Type) return TargetOf(object) != kNoNode;
  if (Has(object, kTypeSubclass)) return (static_cast<Type*>(object)->flags & kHeapType) != 0;
  return !TraitsOf(object->type).is_plain;
}

Range References::NativePartOf(const Object* object) {
  const Traits& traits = TraitsOf(object->type);
  if (traits.is_array || traits.native_bytes <= sizeof(Object) || Has(object, kTypeSubclass))
    return {};
  return {AddressOf(object) + sizeof(Object), AddressOf(object) + traits.native_bytes};
}

uintptr_t References::OwnDataOf(const Object* object) {
  if (Has(object, kListSubclass | kDictSubclass)) {
    if (FieldOf<size_t>(object, offset::kLength) <= kLargestPooled) return 0;
    return FieldOf<uintptr_t>(object,
                              Has(object, kListSubclass) ? offset::kListItems : offset::kDictKeys);
  }
  const auto* array = static_cast<const Array*>(object);
  return TraitsOf(object->type).is_array && OwnsData(*array) ? AddressOf(array->data) : 0;
}

Object* References::BaseOf(const Object* object) {
  return TraitsOf(object->type).is_array ? static_cast<const Array*>(object)->base : nullptr;
}

void References::ForEachInArray(const Object* object,
                                const std::function<void(Object*)>& visit) const {
  const auto& array = *static_cast<const Array*>(object);
  if (array.base != nullptr) visit(array.base);
  if (!OwnsData(array)) return;
  size_t count = 1;
  for (int i = 0; i < array.dimensions; ++i) count *= array.sizes[i];
  const auto letter = FieldOf<char>(array.data_type, kDataTypeLetter);
  if (letter == 'O') {
    for (size_t i = 0; i < count; ++i) {
      if (Object* item = FieldOf(array.data, i * 8)) visit(item);
    }
  } else if (letter == 'V' && HasObjectFields(array)) {
    // Records are packed, so a field may start at any byte.
    size_t bytes = 0;
    for (int i = 0; i < array.dimensions; ++i)
      bytes = std::max<size_t>(bytes, array.sizes[i] * array.strides[i]);
    for (size_t at = 0; count != 0 && at + 8 <= bytes; ++at) {
      const auto word = FieldOf<uintptr_t>(array.data, at);
      if (word % 16 == 0 && arch::IsUserAddress(word) &&
          heap_.At(word).kind == heap::HeapMap::Kind::kObject)
        visit(FieldOf(array.data, at));
    }
  }
}

}  // namespace vramtrace::python
