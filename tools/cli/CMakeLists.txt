add_subdirectory(../attach attach)
add_executable(vramtrace_cli
  analyze.cc attach.cc diff.cc doctor.cc driver_probe.cc export.cc file_guard.cc finish_run.cc fit.cc fix.cc
  gate.cc html.cc interrupt.cc kept_files.cc looks.cc main.cc metrics.cc preload.cc probe.cc
  progress_bar.cc release.cc report.cc run.cc scratch.cc screen.cc snapshot.cc supervise.cc
  terminal.cc trial.cc verify.cc watch.cc)
set_target_properties(vramtrace_cli PROPERTIES OUTPUT_NAME vramtrace
                      UNITY_BUILD ${VRAMTRACE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
if(NOT VRAMTRACE_SANITIZE)
  target_compile_options(vramtrace_cli PRIVATE $<$<CONFIG:Release>:-O1>) # It has no hot loop.
endif()
target_compile_definitions(vramtrace_cli PRIVATE VRAMTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(vramtrace_cli PRIVATE vramtrace_attach vramtrace_report deps::cli11 ${CMAKE_DL_LIBS})
target_link_options(vramtrace_cli PRIVATE -static-libstdc++ -static-libgcc)
