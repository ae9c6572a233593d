# How the project's own code is compiled.

add_library(vramtrace_options INTERFACE)
target_include_directories(vramtrace_options INTERFACE ${PROJECT_SOURCE_DIR}
                                                       ${PROJECT_SOURCE_DIR}/tracker/include)
set(warnings -Wall -Wextra -Wno-missing-field-initializers)
if(VRAMTRACE_WERROR)
  list(APPEND warnings -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND warnings -Wno-restrict) # False alarms in std::string.
endif()
# nvcc reads -Werror differently.
target_compile_options(vramtrace_options INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>")

# vramtrace_module(NAME [OBJECT] SOURCES ... DEPS ...) defines the target vramtrace_NAME.
# Hooks are OBJECT modules: nothing refers to them, so an archive would drop them.
function(vramtrace_module name)
  cmake_parse_arguments(ARG "OBJECT" "" "SOURCES;DEPS" ${ARGN})
  if(ARG_OBJECT)
    add_library(vramtrace_${name} OBJECT ${ARG_SOURCES})
  else()
    add_library(vramtrace_${name} STATIC ${ARG_SOURCES})
  endif()
  target_link_libraries(vramtrace_${name} PUBLIC vramtrace_options ${ARG_DEPS})
  # The general TLS model may call malloc, which is one of the things hooked.
  target_compile_options(vramtrace_${name} PRIVATE -ftls-model=initial-exec)
  set_target_properties(vramtrace_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(VRAMTRACE_SANITIZE)
    # A module is built only if a test needs it.
    set_target_properties(vramtrace_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    target_compile_options(vramtrace_${name} PRIVATE -O1)
    if(NOT name STREQUAL "common")
      target_precompile_headers(vramtrace_${name} REUSE_FROM vramtrace_common)
    endif()
  endif()
endfunction()
