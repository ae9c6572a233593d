#include "tracker/shim/heap/libtorch_layout.h"

#include <array>
#include <atomic>
#include <climits>
#include <functional>
#include <string_view>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

constexpr size_t kTensorStorage = 16;

struct DataType {
  std::string_view name;
  uint64_t bytes;
};

// In the order of c10::ScalarType, which saved models fix for good.
constexpr std::array<DataType, 16> kDataTypes = {{
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
    {"bool", 1},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2},
}};

// A TensorImpl has these in a row, at a place that differs between versions.
struct Dimensions {
  static constexpr size_t kInline = 5;
  uint64_t count;
  uint64_t sizes[kInline];
  uint64_t strides[kInline];
  uint64_t storage_offset;
  uint64_t elements;
  uint16_t data_type;
};
constexpr size_t kFirstPlace = 48;
constexpr size_t kLastPlace = 72;

// An at::MapAllocator has these in a row, after a flag and its file's name.
struct MapFields {
  bool IsPlausible() const {
    return flags <= kAllFlags && size > 0 && descriptor >= -1 && base != 0 &&
           base % arch::kPageBytes == 0 && arch::IsUserAddress(base);
  }

  static constexpr uint32_t kAllFlags = 0xfff;
  static constexpr uint32_t kSharedMemory = 2;  // ALLOCATOR_MAPPED_SHAREDMEM.
  uint32_t flags;
  int64_t size;
  int descriptor;
  uintptr_t base;
};
constexpr size_t kMapIsClosed = 8;
constexpr size_t kMapFileName = 16;

// A std::string takes four words, or one in the older ABI. Both start with the text's address.
// The newer is tried first: in an older object, that takes the mapping's address for the flags.
constexpr std::array<size_t, 2> kStringSizes = {32, 8};

bool Is(uintptr_t object, format::NodeClass node_class, Rtti& rtti) {
  const DynamicType* type = rtti.TypeOf(SafeWord(object));
  return type != nullptr && type->node_class == node_class;
}

std::optional<TensorShape> ShapeAt(uintptr_t address, uint64_t fewest_elements) {
  const std::optional<Dimensions> found = SafeLoad<Dimensions>(address);
  if (!found || found->count > Dimensions::kInline || found->data_type >= kDataTypes.size()) {
    return std::nullopt;
  }
  const DataType& type = kDataTypes[found->data_type];
  std::string text = std::string(type.name) + "[";
  uint64_t elements = 1;
  for (size_t i = 0; i < found->count; ++i) {
    elements *= found->sizes[i];
    text += (i > 0 ? ", " : "") + std::to_string(found->sizes[i]);
  }
  if (elements != found->elements || elements < fewest_elements) return std::nullopt;
  return TensorShape{text + "]", elements * type.bytes};
}

}  // namespace

uintptr_t DataOfTensor(uintptr_t tensor, Rtti& rtti) {
  if (!Is(tensor, format::NodeClass::kTensor, rtti)) return 0;
  const uintptr_t storage = SafeWord(tensor + kTensorStorage);
  if (!Is(storage, format::NodeClass::kStorage, rtti)) return 0;
  return SafeWord(storage + kStorageData);
}

bool IsSliceOfStorage(uintptr_t storage, Rtti& rtti) {
  const uintptr_t context = SafeWord(storage + kStorageContext);
  return context != SafeWord(storage + kStorageData) &&
         Is(context, format::NodeClass::kStorage, rtti);
}

std::optional<FileMapping> FileMappingOf(uintptr_t map_allocator) {
  if (SafeLoad<uint8_t>(map_allocator + kMapIsClosed) != 0) return std::nullopt;
  const uintptr_t name = map_allocator + kMapFileName;
  for (const size_t name_size : kStringSizes) {
    const std::optional<MapFields> fields = SafeLoad<MapFields>(name + name_size);
    if (!fields || !fields->IsPlausible()) continue;
    if ((fields->flags & MapFields::kSharedMemory) != 0) break;
    return FileMapping{{.address = fields->base,
                        .size = static_cast<uint64_t>(fields->size),
                        .device = format::kCpu,
                        .is_mapped = true},
                       std::hash<std::string>()(SafeString(SafeWord(name), PATH_MAX))};
  }
  return std::nullopt;
}

std::optional<TensorShape> ShapeOfTensor(uintptr_t tensor) {
  // Learned from the first tensor of several elements, since a scalar could match by chance.
  static constinit std::atomic<size_t> known_place = 0;
  if (known_place != 0) return ShapeAt(tensor + known_place, 1);
  for (size_t place = kFirstPlace; place <= kLastPlace; place += 8) {
    if (std::optional<TensorShape> shape = ShapeAt(tensor + place, 2)) {
      known_place = place;
      return shape;
    }
  }
  return std::nullopt;
}

}  // namespace vramtrace::heap
