vramtrace_unit_test(stack SOURCES unwind_test.cc DEPS vramtrace_stack)
