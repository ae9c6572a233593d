# Callers of each released API and command, as users wrote them from that release's docs. Never edit
# one to make it pass: a release that adds to the API adds callers.
include(${PROJECT_SOURCE_DIR}/tools/cmake/Pytest.cmake)
vramtrace_pytests(released)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/released)

function(vramtrace_released_caller source)
  string(MAKE_C_IDENTIFIER ${source} name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -g -O0)
  target_link_libraries(${name} PRIVATE vramtrace::vramtrace ${ARGN})
endfunction()

vramtrace_released_caller(v0_1.c fake_cuda)
vramtrace_released_caller(v0_1.cc fake_cuda GTest::gmock_main)
set_target_properties(v0_1_c v0_1_cc PROPERTIES C_STANDARD 11 CXX_STANDARD 17)
if(TARGET deps::torch)
  vramtrace_released_caller(v0_1_torch.cc deps::torch)
endif()
