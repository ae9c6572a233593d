add_subdirectory(format)
