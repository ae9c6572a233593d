add_library(loader_interposer MODULE interposer.cc)
add_library(loader_plugin MODULE plugin.cc)
target_link_libraries(loader_interposer PRIVATE vramtrace_options deps::cuda_headers ${CMAKE_DL_LIBS})
target_link_libraries(loader_plugin PRIVATE vramtrace_options fake_cuda ${CMAKE_DL_LIBS})
set_target_properties(loader_interposer loader_plugin PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

vramtrace_shim_test(loader_test SOURCES loader_test.cc
                    LIBRARIES vramtrace deps::cuda_headers GTest::gmock_main)
target_compile_definitions(loader_test PRIVATE PLUGIN="$<TARGET_FILE:loader_plugin>")
add_dependencies(loader_test loader_interposer loader_plugin)

set(shim $<TARGET_FILE:vramtrace>)
set(interposer $<TARGET_FILE:loader_interposer>)
set(program $<TARGET_FILE:loader_test>)
vramtrace_add_shim_test(loader.alone unit ${program} --gtest_filter=Loader.*)
vramtrace_add_shim_test(loader.after_libc unit LD_PRELOAD=libc.so.6 ${program}
                        --gtest_filter=Loader.*)
vramtrace_add_shim_test(loader.before_interposer unit LD_PRELOAD=${shim}:${interposer} ${program}
                        --gtest_filter=Interposer.*)
vramtrace_add_shim_test(loader.after_interposer unit LD_PRELOAD=${interposer}:${shim} ${program}
                        --gtest_filter=Interposer.*)
