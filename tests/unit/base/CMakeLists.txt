vramtrace_unit_test(base SOURCES base_test.cc DEPS vramtrace_base)
