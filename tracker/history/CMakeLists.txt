vramtrace_module(history
  SOURCES call_tree.cc chart.cc groups.cc log_names.cc log_trace.cc open.cc segment_map.cc series.cc
          snapshot_trace.cc
  DEPS vramtrace_recording)
