# -DVRAMTRACE_SANITIZE=address or thread compiles the modules for that sanitizer. Such a build has no
# shim, since a sanitizer replaces malloc as the shim does.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "VRAMTRACE_SANITIZE needs Clang, which tools/dev test-sanitizers installs")
endif()

# The suites of tests/ that each sanitizer runs.
if(VRAMTRACE_SANITIZE STREQUAL "address")
  set(sanitized_suites fuzz sanitized unit/common unit/read unit/analysis unit/report)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=address,undefined -fno-sanitize-recover=all")
  # The fuzzers share these objects, so each has the counters that guide them.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=vptr,function)
elseif(VRAMTRACE_SANITIZE STREQUAL "thread")
  set(sanitized_suites unit/shim)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=thread")
else()
  message(FATAL_ERROR "VRAMTRACE_SANITIZE is '${VRAMTRACE_SANITIZE}'; it can be address or thread")
endif()

# Only the modules are optimised: for the rest, that takes longer than it saves.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -gline-tables-only -w")
# Abseil's archives have no checks, so its headers must keep the layouts that they were built with.
add_compile_definitions(NDEBUG NDEBUG_SANITIZER _GLIBCXX_ASSERTIONS)

# It saves two fifths of each module's time.
set(common_headers algorithm filesystem functional map optional set span string vector
    absl/container/flat_hash_map.h absl/container/flat_hash_set.h absl/container/node_hash_map.h
    absl/status/statusor.h absl/strings/str_cat.h absl/strings/str_join.h absl/strings/str_split.h)
list(TRANSFORM common_headers REPLACE "^.+$" "<\\0>")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/common.cc CONTENT "")
vramtrace_module(headers SOURCES ${PROJECT_BINARY_DIR}/common.cc DEPS deps::absl_headers)
target_precompile_headers(vramtrace_headers PRIVATE ${common_headers})
