vramtrace_hooks(privacy SOURCES binding.cc DEPS vramtrace_base vramtrace_privacy)
