# Part of the main build, or a project of its own:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=WHERE_VRAMTRACE_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(vramtrace_examples LANGUAGES CXX)
  find_package(vramtrace REQUIRED)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

include(../tools/cmake/Torch.cmake)
if(TARGET deps::torch)
  foreach(name kfold cycle)
    add_executable(${name} ${name}.cc)
    target_link_libraries(${name} PRIVATE vramtrace::vramtrace deps::torch)
    # With -g, reports can name lines, variables and fields.
    target_compile_options(${name} PRIVATE -g -O1 -Wall -Wextra)
  endforeach()
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(missing_free missing_free.cu)
  target_link_libraries(missing_free PRIVATE ${CMAKE_DL_LIBS}) # NVTX loads its tool at run time.
  target_compile_options(missing_free PRIVATE -g)
  set_target_properties(missing_free PROPERTIES CUDA_STANDARD 17)
else()
  message(STATUS "No nvcc: skipping the CUDA example")
endif()
