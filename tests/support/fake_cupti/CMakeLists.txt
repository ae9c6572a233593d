# A stand-in for CUPTI and for a card's queue of work, for tests only. It fills NVIDIA's own structs,
# so the tests also check the offsets that the shim has in place of a header.
get_target_property(cuda_folders deps::cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
find_path(cupti_folder cupti_activity.h NO_CACHE HINTS ${VRAMTRACE_CUDA_INCLUDE_DIR} ${cuda_folders}
          PATHS /usr/local/cuda/extras/CUPTI/include)
if(NOT cupti_folder)
  message(STATUS "No cupti_activity.h: skipping the stand-in CUPTI")
  return()
endif()
add_library(fake_cupti SHARED cupti.cc)
target_include_directories(fake_cupti SYSTEM PRIVATE ${cupti_folder})
target_link_libraries(fake_cupti PRIVATE vramtrace_options deps::cuda_headers)
target_link_options(fake_cupti PRIVATE LINKER:-Bsymbolic)
# Named libcupti, it would be taken before whatever VRAMTRACE_CUPTI names.
set_target_properties(fake_cupti PROPERTIES PREFIX "" OUTPUT_NAME stand_in
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cupti)
