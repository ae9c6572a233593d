include(${PROJECT_SOURCE_DIR}/tools/cmake/Pytest.cmake)
vramtrace_pytests(viewer)
