find_package(GTest REQUIRED)
include(GoogleTest)

# vramtrace_unit_test(NAME SOURCES ... DEPS ...) builds NAME_test and registers its cases.
function(vramtrace_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE vramtrace_options ${ARG_DEPS} GTest::gmock_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name}_test PROPERTIES LABELS unit DISCOVERY_TIMEOUT 60)
endfunction()

# vramtrace_unit_tests(FOLDER... DEPS ...) makes one such test of the sources in each folder.
function(vramtrace_unit_tests)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  foreach(folder IN LISTS ARG_UNPARSED_ARGUMENTS)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
    vramtrace_unit_test(${folder} SOURCES ${sources} DEPS ${ARG_DEPS})
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
if(VRAMTRACE_SANITIZE)
  list(TRANSFORM sanitized_suites APPEND /CMakeLists.txt OUTPUT_VARIABLE suites)
endif()
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
