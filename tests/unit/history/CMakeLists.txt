vramtrace_unit_test(history SOURCES segment_map_test.cc series_test.cc trace_test.cc DEPS vramtrace_history)
