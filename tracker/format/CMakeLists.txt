# Writing is part of the shim, and reading is not.
vramtrace_module(format SOURCES chunk.cc snapshot_writer.cc)
vramtrace_module(format_reader SOURCES brief_reader.cc limits.cc reader.cc replay.cc snapshot_reader.cc
                 DEPS vramtrace_format deps::absl)
