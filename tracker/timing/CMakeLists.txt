vramtrace_module(slices SOURCES slices.cc)
vramtrace_module(timing SOURCES journal.cc merger.cc pace.cc quota.cc
                 DEPS vramtrace_record vramtrace_slices)
