# Runs integration tests with the sanitized command. The shim and the stand-in driver are those of
# the ordinary build, in the folder above this one's.
if(NOT VRAMTRACE_SANITIZE)
  return()
endif()
cmake_path(GET PROJECT_BINARY_DIR PARENT_PATH ordinary)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
foreach(name lib/libvramtrace.so lib/python share)
  file(CREATE_LINK ${ordinary}/${name} ${PROJECT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()

# These are quick, and never start the command from a tracked program, which has the shim's malloc.
foreach(name files fixtures gate_files killed markdown pytorch_snapshots thinning)
  add_test(NAME sanitized.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND .venv/bin/python -m pytest -p no:cacheprovider tests/integration/test_${name}.py)
  set_tests_properties(sanitized.${name} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "VRAMTRACE_TEST_PREFIX=${PROJECT_BINARY_DIR};VRAMTRACE_TEST_PROGRAMS=${ordinary}")
endforeach()
