add_subdirectory(loader)
add_subdirectory(nvtx)
