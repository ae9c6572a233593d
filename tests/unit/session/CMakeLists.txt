vramtrace_unit_test(pacer SOURCES pacer_test.cc DEPS vramtrace_session)
