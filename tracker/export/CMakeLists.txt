vramtrace_module(export
  SOURCES export.cc output.cc perfetto.cc perfetto_timing.cc perfetto_writer.cc pickle_writer.cc
          pytorch.cc segment_layout.cc
  DEPS vramtrace_history vramtrace_report)
