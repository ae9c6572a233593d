// What is read from inside LibTorch's objects. The wheels have no DWARF, so each offset is checked
// against the object before it is believed, and a version that differs only loses the detail.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tracker/common/format/records.h"
#include "tracker/shim/heap/rtti.h"

namespace vramtrace::heap {

// After the vtable pointer and the counts: a StorageImpl's data, its deleter, and what that frees.
inline constexpr size_t kStorageData = 16;
inline constexpr size_t kStorageContext = 32;

// From LibTorch 2.10, this bit of the counts says that the object keeps its Python object alive
// for as long as anything else holds it.
inline constexpr uint64_t kHasPythonObject = uint64_t{1} << 63;

// The address of the block behind a TensorImpl, or 0.
uintptr_t DataOfTensor(uintptr_t tensor, Rtti& rtti);

// Whether the StorageImpl is a slice of another, which it keeps alive as its context.
bool IsSliceOfStorage(uintptr_t storage, Rtti& rtti);

struct FileMapping {
  format::Block block;
  uint64_t file = 0;  // A hash of its path.
};

// What an at::MapAllocator has open. Nothing if that is shared memory, as a DataLoader's batches
// are: how many are in flight depends on the timing, and other processes keep them too.
std::optional<FileMapping> FileMappingOf(uintptr_t map_allocator);

struct TensorShape {
  std::string text;  // Such as "float32[512, 1024]".
  uint64_t bytes = 0;
};

std::optional<TensorShape> ShapeOfTensor(uintptr_t tensor);

}  // namespace vramtrace::heap
