vramtrace_unit_test(base SOURCES base_test.cc host_memory_test.cc DEPS vramtrace_base)
