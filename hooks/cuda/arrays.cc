// The driver does not say how large an array is, so its size is that of its elements, unpadded.
#include <algorithm>

#include "hooks/cuda/allocations.h"
#include "hooks/cuda/handlers.h"
#include "hooks/cuda/refusals.h"

namespace vramtrace::cuda {
namespace {

bool IsBetween(CUarray_format format, CUarray_format first, CUarray_format last) {
  return format >= first && format <= last;
}

uint64_t BitsPerElement(CUarray_format format, uint64_t channels) {
  if (IsBetween(format, CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB) ||
      IsBetween(format, CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM)) {
    return 4;
  }
  if (IsBetween(format, CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB)) return 8;
  if (format == CU_AD_FORMAT_NV12) return 12;
  if (format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32 ||
      format == CU_AD_FORMAT_FLOAT) {
    return 32 * channels;
  }
  if (format == CU_AD_FORMAT_UNSIGNED_INT16 || format == CU_AD_FORMAT_SIGNED_INT16 ||
      format == CU_AD_FORMAT_HALF ||
      IsBetween(format, CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4) ||
      IsBetween(format, CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4)) {
    return 16 * channels;
  }
  return 8 * channels;  // Also a guess for the other video formats.
}

uint64_t BytesOf(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  // These get their memory later, from cuMemCreate.
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  const bool has_layers = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const size_t longest = std::max({shape.Width, shape.Height, has_layers ? 0 : shape.Depth});
  const auto at = [](size_t extent, unsigned level) {
    return std::max<size_t>(extent >> level, 1);
  };
  uint64_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 64U) && longest >> level != 0; ++level) {
    elements +=
        at(shape.Width, level) * at(shape.Height, level) * at(shape.Depth, has_layers ? 0 : level);
  }
  return (elements * BitsPerElement(shape.Format, shape.NumChannels) + 7) / 8;
}

}  // namespace

CUresult CreateArray(const Call& call, const uintptr_t* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) return call();
  const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width, shape->Height, 0, shape->Format,
                                     shape->NumChannels};
  return CreateMipmap(call, array, &flat, 1);
}

CUresult CreateArray3d(const Call& call, const uintptr_t* array,
                       const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return CreateMipmap(call, array, shape, 1);
}

CUresult CreateMipmap(const Call& call, const uintptr_t* array,
                      const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  if (shape == nullptr) return call();
  const uint64_t bytes = BytesOf(*shape, levels);
  return Attempt(call, {bytes}, [&] { AddToContext(*array, bytes, format::BlockKind::kArray); });
}

}  // namespace vramtrace::cuda
