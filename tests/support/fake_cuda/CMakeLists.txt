# A stand-in for the driver, for tests only. It has its own folder, so nothing finds it by accident.
add_library(fake_cuda SHARED cards.cc contexts.cc graphs.cc host_heap.cc lookup.cc memory.cc
                             virtual_memory.cc)
target_link_libraries(fake_cuda PRIVATE vramtrace_options PUBLIC deps::cuda_headers)
# As in the real driver, its references to itself cannot be interposed. It exports nothing
# else, since the C++ library's unique symbols would keep it from being unloaded.
target_link_options(fake_cuda PRIVATE
                    LINKER:-Bsymbolic,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cuda)

add_library(fake_nvml SHARED nvml.cc)
target_link_libraries(fake_nvml PRIVATE vramtrace_options fake_cuda)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cuda)
