# Programs that do awkward things, for tests/integration/test_host.py. None links the shim, so each
# also runs untracked.
find_package(Threads REQUIRED)

add_library(host_library SHARED library.cc)
add_library(host_plugin MODULE library.cc)
add_library(host_other_plugin MODULE library.cc)
target_compile_definitions(host_library PRIVATE FRAME_BYTES=512)
target_compile_definitions(host_plugin PRIVATE FRAME_BYTES=1024)
target_compile_definitions(host_other_plugin PRIVATE FRAME_BYTES=512)
add_executable(host_scenarios fibers.cc heap.cc loading.cc main.cc processes.cc sandbox.cc signals.cc
                              threads.cc)
target_compile_definitions(host_scenarios PRIVATE PLUGIN="$<TARGET_FILE:host_plugin>"
                                                  OTHER_PLUGIN="$<TARGET_FILE:host_other_plugin>")
target_link_libraries(host_scenarios PRIVATE host_library fake_cuda Threads::Threads ${CMAKE_DL_LIBS})
# Binding a function lazily takes kilobytes of a small stack.
target_link_options(host_scenarios PRIVATE LINKER:-z,now)
add_dependencies(host_scenarios host_plugin host_other_plugin)
foreach(target host_scenarios host_library host_plugin host_other_plugin)
  target_link_libraries(${target} PRIVATE vramtrace_options fake_c10 deps::cuda_headers)
  target_compile_options(${target} PRIVATE -g -O1)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
