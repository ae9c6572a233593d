# Writing is part of the shim, and reading is not.
vramtrace_module(format SOURCES chunk.cc snapshot_writer.cc temporary.cc writing_lock.cc)
vramtrace_module(format_reader SOURCES brief_reader.cc limits.cc open_log.cc reader.cc replay.cc
                 snapshot_reader.cc
                 DEPS vramtrace_format vramtrace_privacy deps::absl)
