# The install tree. The folder is always lib, never lib64: the CLI and the shim find each other as
# ../lib and ../bin.
include(CMakePackageConfigHelpers)

install(TARGETS vramtrace EXPORT vramtrace LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS vramtrace_cli RUNTIME DESTINATION bin)
install(DIRECTORY tracker/include/vramtrace DESTINATION include)

install(EXPORT vramtrace NAMESPACE vramtrace:: FILE vramtraceConfig.cmake
        DESTINATION lib/cmake/vramtrace)
write_basic_package_version_file(package/vramtraceConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/vramtraceConfigVersion.cmake
        DESTINATION lib/cmake/vramtrace)
