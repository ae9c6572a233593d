vramtrace_module(rules SOURCES allocators.cc fixes.cc frameworks.cc libraries.cc DEPS vramtrace_format deps::absl)
