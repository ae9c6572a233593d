vramtrace_module(loader SOURCES dynamic_section.cc hook.cc search.cc DEPS vramtrace_stack)
