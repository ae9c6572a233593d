vramtrace_module(recording SOURCES reconsider.cc recording.cc
                 DEPS vramtrace_analysis vramtrace_format_reader vramtrace_symbols)
