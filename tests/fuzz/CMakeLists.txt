# vramtrace_fuzzer(NAME RUNS n SEEDS glob... [DICTIONARY file] [SOURCES ...] DEPS ...) builds
# NAME_fuzzer.cc, and registers a short run with a fixed seed as the test fuzz.NAME.
function(vramtrace_fuzzer name)
  cmake_parse_arguments(ARG "" "RUNS;DICTIONARY" "SEEDS;SOURCES;DEPS" ${ARGN})
  set(target ${name}_fuzzer)
  if(VRAMTRACE_SANITIZE)
    add_executable(${target} ${target}.cc ${ARG_SOURCES})
  else() # Only so that the linter knows its flags.
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${target}.cc ${ARG_SOURCES})
  endif()
  target_link_libraries(${target} PRIVATE vramtrace_options ${ARG_DEPS})
  if(NOT VRAMTRACE_SANITIZE)
    return()
  endif()
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)

  # `tools/dev fuzz` reads the options from the file.
  set(stem ${PROJECT_BINARY_DIR}/fuzz/${name})
  file(GLOB seeds CONFIGURE_DEPENDS ${ARG_SEEDS})
  list(JOIN seeds "," seeds)
  file(WRITE ${stem}.seeds "${seeds}")
  set(options -seed_inputs=@${stem}.seeds -artifact_prefix=${stem}- -timeout=60
              -malloc_limit_mb=256 -print_final_stats=1 -print_funcs=0)
  if(ARG_DICTIONARY)
    list(APPEND options -dict=${CMAKE_CURRENT_SOURCE_DIR}/${ARG_DICTIONARY})
  endif()
  list(JOIN options "\n" lines)
  file(WRITE ${stem}.options "${lines}\n")
  add_test(NAME fuzz.${name} COMMAND ${target} ${options} -seed=1 -runs=${ARG_RUNS} -verbosity=0)
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 900)
endfunction()

set(fixtures ${PROJECT_SOURCE_DIR}/tests/fixtures)
vramtrace_module(fuzz_recordings SOURCES mutator.cc scratch.cc
                 DEPS vramtrace_report)
set_target_properties(vramtrace_fuzz_recordings PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_definitions(vramtrace_fuzz_recordings PRIVATE FIXTURES="${fixtures}")

vramtrace_fuzzer(log RUNS 1000 SEEDS ${fixtures}/*/*/events.vrt DEPS vramtrace_fuzz_recordings)
vramtrace_fuzzer(snapshot RUNS 1000 SEEDS ${fixtures}/*/*/*fold-000[01].vrt
                 ${fixtures}/*/*/*fold-001?.vrt ${fixtures}/*/*/oom-*.vrt
                 DEPS vramtrace_fuzz_recordings)
vramtrace_fuzzer(timing RUNS 300 SEEDS ${fixtures}/*/*/timing.vrt DEPS vramtrace_fuzz_recordings)
vramtrace_fuzzer(suppressions RUNS 10000 SEEDS seeds/suppressions/* DEPS vramtrace_analysis)
vramtrace_fuzzer(baseline RUNS 10000 SEEDS seeds/baseline/* DEPS vramtrace_analysis)
vramtrace_fuzzer(size RUNS 50000 SEEDS seeds/size/* DEPS vramtrace_common)
vramtrace_fuzzer(pickle RUNS 10000 SEEDS seeds/pickle/* DICTIONARY pickle.dict DEPS vramtrace_report)
