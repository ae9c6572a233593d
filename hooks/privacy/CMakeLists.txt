vramtrace_hooks(privacy SOURCES binding.cc DEPS vramtrace_shim)
