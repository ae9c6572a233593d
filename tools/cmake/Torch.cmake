# Finds a Python, and the LibTorch inside its torch package, as the target deps::torch.
# PyTorch's own TorchConfig.cmake demands the very CUDA Toolkit that it was built with.
include_guard(GLOBAL)

find_program(VRAMTRACE_PYTHON NAMES python3 python HINTS ${CMAKE_CURRENT_LIST_DIR}/../../.venv/bin
             NAMES_PER_DIR DOC "The Python whose torch the examples and tests use")
set(VRAMTRACE_TORCH_CUDA AUTO CACHE STRING "Link libtorch_cuda: ON, OFF, or AUTO if a GPU is usable")

# Sets `result` to the list FOLDER;CXX11_ABI;HAS_GPU, or to nothing if the Python has no torch.
# The answer is cached, because importing torch takes seconds.
function(vramtrace_ask_torch result)
  string(MAKE_C_IDENTIFIER "VRAMTRACE_TORCH_OF_${VRAMTRACE_PYTHON}" key)
  string(REGEX REPLACE ";.*" "" folder "${${key}}")
  if(NOT EXISTS "${folder}")
    execute_process(
      COMMAND ${VRAMTRACE_PYTHON} -c [[
import pathlib, torch
print(pathlib.Path(torch.__file__).parent, int(torch.compiled_with_cxx11_abi()),
      int(torch.cuda.is_available()), sep=";", end="")]]
      OUTPUT_VARIABLE facts ERROR_QUIET)
    set(${key} "${facts}" CACHE INTERNAL "")
  endif()
  set(${result} "${${key}}" PARENT_SCOPE)
endfunction()

function(vramtrace_find_torch)
  vramtrace_ask_torch(facts)
  if(NOT facts)
    message(STATUS "No torch in ${VRAMTRACE_PYTHON}: skipping what needs LibTorch")
    return()
  endif()
  list(POP_FRONT facts folder cxx11_abi has_gpu)

  set(libraries ${folder}/lib/libtorch_cpu.so ${folder}/lib/libc10.so)
  set(device CPU)
  if(VRAMTRACE_TORCH_CUDA AND (has_gpu OR NOT VRAMTRACE_TORCH_CUDA STREQUAL "AUTO"))
    # Nothing refers to it: it registers the CUDA backend as it loads.
    list(PREPEND libraries
         -Wl,--push-state,--no-as-needed ${folder}/lib/libtorch_cuda.so -Wl,--pop-state)
    set(device GPU)
  endif()
  message(STATUS "LibTorch for the ${device}: ${folder}")

  add_library(deps::torch INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::torch INTERFACE ${folder}/include
                                                   ${folder}/include/torch/csrc/api/include)
  target_compile_definitions(deps::torch INTERFACE _GLIBCXX_USE_CXX11_ABI=${cxx11_abi})
  target_compile_features(deps::torch INTERFACE cxx_std_20)
  target_link_libraries(deps::torch INTERFACE ${libraries})
  # The linker might take LibTorch's CUDA libraries from a Toolkit of another version.
  target_link_options(deps::torch INTERFACE LINKER:--allow-shlib-undefined)
endfunction()

vramtrace_find_torch()
