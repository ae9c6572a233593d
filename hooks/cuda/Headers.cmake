# Defines deps::cuda_headers: cuda.h and nvtx3/, from CUDA 12 or later. Nothing of CUDA is linked.
include_guard(GLOBAL)

set(VRAMTRACE_CUDA_INCLUDE_DIR "" CACHE STRING
    "Folders that hold cuda.h and nvtx3/, searched before the CUDA Toolkit")

# pip has put NVIDIA's wheels in the build's environment, and a Toolkit there may be too old.
if(SKBUILD AND NOT VRAMTRACE_CUDA_INCLUDE_DIR)
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/*/include OUTPUT_VARIABLE patterns)
  file(GLOB VRAMTRACE_CUDA_INCLUDE_DIR ${patterns})
endif()

find_package(CUDAToolkit QUIET)
add_library(deps::cuda_headers INTERFACE IMPORTED GLOBAL)
foreach(header cuda.h nvtx3/nvToolsExt.h)
  unset(cuda_folder)
  find_path(cuda_folder ${header} NO_CACHE
            HINTS ${VRAMTRACE_CUDA_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
            PATHS /usr/local/cuda/include)
  if(NOT cuda_folder)
    message(FATAL_ERROR
      "${header} was not found. Install the CUDA Toolkit 12 or later, or set "
      "VRAMTRACE_CUDA_INCLUDE_DIR to the include folders of NVIDIA's runtime and NVTX wheels, "
      "which come with torch. No GPU is needed.")
  endif()
  if(header STREQUAL "cuda.h")
    file(STRINGS ${cuda_folder}/cuda.h too_old REGEX "^#define CUDA_VERSION (1[01]|[0-9])[0-9][0-9][0-9]$")
    if(too_old)
      message(FATAL_ERROR "${cuda_folder}/cuda.h is older than CUDA 12. Set "
                          "VRAMTRACE_CUDA_INCLUDE_DIR to a folder with a newer one.")
    endif()
  endif()
  target_include_directories(deps::cuda_headers INTERFACE ${cuda_folder})
endforeach()
