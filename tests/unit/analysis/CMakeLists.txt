vramtrace_unit_test(analysis SOURCES analysis_test.cc fit_test.cc DEPS vramtrace_report)
