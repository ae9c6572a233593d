include(${PROJECT_SOURCE_DIR}/tools/cmake/Pytest.cmake)
add_subdirectory(programs)
vramtrace_pytests(integration)
