vramtrace_module(report SOURCES json.cc text.cc DEPS vramtrace_analysis deps::json)
