vramtrace_module(rules SOURCES fixes.cc frameworks.cc libraries.cc DEPS vramtrace_format deps::absl)
