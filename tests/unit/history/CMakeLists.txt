vramtrace_unit_test(history SOURCES trace_test.cc DEPS vramtrace_history)
