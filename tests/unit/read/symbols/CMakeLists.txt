# The tests resolve against their own binaries, and against one sample program in several forms.
foreach(version 4 5)
  add_executable(sample_dwarf${version} sample.cc)
  target_compile_options(sample_dwarf${version} PRIVATE -O1 -gdwarf-${version})
  target_link_options(sample_dwarf${version} PRIVATE -Wl,--build-id)
  set_target_properties(sample_dwarf${version} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_options(sample_dwarf4 PRIVATE -no-pie)
add_custom_command(TARGET sample_dwarf5 POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --remove-section=.debug_aranges sample_dwarf5 sample_no_aranges
  COMMAND ${CMAKE_OBJCOPY} --strip-debug sample_dwarf5 sample_symbols_only
  COMMAND ${CMAKE_OBJCOPY} --strip-all sample_dwarf5 sample_stripped
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug --compress-debug-sections sample_dwarf5 sample.debug
  COMMAND ${CMAKE_OBJCOPY} --add-gnu-debuglink=sample.debug sample_stripped sample_linked
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(symbols_test_support OBJECT live_chunks.cc process_graph.cc)
target_link_libraries(symbols_test_support PUBLIC vramtrace_read ${CMAKE_DL_LIBS})
target_compile_options(symbols_test_support PRIVATE -O1)

vramtrace_unit_test(symbols
  SOURCES binaries_test.cc containers_test.cc frames_test.cc hidden_class.cc objects_test.cc
          spelling_test.cc
  DEPS symbols_test_support)
target_compile_options(symbols_test PRIVATE -g -O0)
target_compile_definitions(symbols_test PRIVATE SAMPLE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
                           SAMPLE_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/sample.cc")
add_dependencies(symbols_test sample_dwarf4 sample_dwarf5)

vramtrace_unit_test(symbols_optimized SOURCES frames_test.cc DEPS symbols_test_support)
target_compile_options(symbols_optimized_test PRIVATE -g -O2)
target_compile_definitions(symbols_optimized_test PRIVATE Frames=OptimizedFrames)
