include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/Torch.cmake)

# vramtrace_pytests(LABEL) registers each test_*.py of the current folder as the test LABEL.NAME.
function(vramtrace_pytests label)
  if(NOT TARGET deps::torch)
    # One test stands for them all. It is skipped, or fails in CI.
    set(reason "The ${label} tests need torch, which ${VRAMTRACE_PYTHON} cannot import")
    message(STATUS "${reason}")
    add_test(NAME ${label}.torch COMMAND sh -c [[echo "$0" && test "$CI" = true && exit 1 || exit 5]]
                                         "${reason}")
    set_tests_properties(${label}.torch PROPERTIES LABELS ${label} SKIP_RETURN_CODE 5)
    return()
  endif()
  set(environment VRAMTRACE_TEST_PREFIX=${PROJECT_BINARY_DIR}
                  VRAMTRACE_TEST_PROGRAMS=${PROJECT_BINARY_DIR})
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(REGEX REPLACE "^test_" "${label}." name ${name})
    add_test(NAME ${name} COMMAND ${VRAMTRACE_PYTHON} -m pytest -p no:cacheprovider ${file}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    # tests/conftest.py exits with 5 when every test of the file was skipped.
    set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 5 TIMEOUT 900
                                            ENVIRONMENT "${environment}")
    file(STRINGS ${file} alone REGEX "mark\\.alone")
    if(alone)
      set_tests_properties(${name} PROPERTIES RUN_SERIAL TRUE)
    endif()
  endforeach()
endfunction()
