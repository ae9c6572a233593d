vramtrace_module(recording SOURCES recording.cc
                 DEPS vramtrace_analysis vramtrace_format_reader vramtrace_symbols)
