vramtrace_module(history
  SOURCES log_names.cc log_trace.cc open.cc snapshot_trace.cc
  DEPS vramtrace_recording)
