vramtrace_unit_test(search SOURCES search_test.cc DEPS vramtrace_search)
