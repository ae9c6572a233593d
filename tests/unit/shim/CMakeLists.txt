vramtrace_unit_tests(recorder DEPS vramtrace_shim vramtrace_read)
if(NOT VRAMTRACE_SANITIZE)
  vramtrace_unit_tests(arch folds heap runtime session stack DEPS vramtrace_shim)
  vramtrace_unit_tests(timing DEPS vramtrace_shim vramtrace_report)
  add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_BINARY_DIR}/layers
                               -P ${CMAKE_CURRENT_SOURCE_DIR}/LayersTest.cmake)
  set_tests_properties(layers PROPERTIES LABELS unit)
endif()
