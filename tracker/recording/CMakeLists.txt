vramtrace_module(recording
  SOURCES nearest_graphs.cc
          failures.cc liveness.cc ooms.cc parallel.cc processes.cc reconsider.cc recording.cc run_folder.cc
          salvage.cc selection.cc timing.cc watcher.cc
  DEPS vramtrace_analysis vramtrace_base vramtrace_format_reader vramtrace_pytorch vramtrace_symbols)
