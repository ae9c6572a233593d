vramtrace_unit_test(privacy SOURCES names_test.cc source_test.cc DEPS vramtrace_privacy)
