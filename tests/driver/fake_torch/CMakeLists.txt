# Libraries with LibTorch's names for the functions that the shim hooks.
add_library(fake_c10 SHARED c10.cc)
add_library(fake_c10_cuda SHARED c10_cuda.cc)
target_link_libraries(fake_c10 PRIVATE vramtrace_options deps::cuda_headers)
target_link_libraries(fake_c10_cuda PRIVATE vramtrace_options fake_c10 fake_cuda)
target_link_options(fake_c10 PRIVATE LINKER:-z,relro,--hash-style=sysv)
target_link_options(fake_c10_cuda PRIVATE LINKER:-z,norelro)
add_library(fake_extension MODULE extension.cc)
target_link_libraries(fake_extension PRIVATE vramtrace_options fake_c10 deps::cuda_headers)
target_link_options(fake_extension PRIVATE LINKER:-z,now,-z,relro)
foreach(name c10 c10_cuda extension)
  # As with GCC, calls within a library go through its PLT.
  target_compile_options(fake_${name} PRIVATE -fsemantic-interposition)
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_torch)
endforeach()
