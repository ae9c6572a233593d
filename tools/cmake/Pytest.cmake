include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/Torch.cmake)

# vramtrace_pytests(LABEL) registers each test_*.py of the current folder as the test LABEL.NAME.
function(vramtrace_pytests label)
  if(NOT TARGET deps::torch)
    message(STATUS "Skipping the ${label} tests, which need torch")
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
