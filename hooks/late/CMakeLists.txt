vramtrace_hooks(late SOURCES attach.cc runtime.cc torch_memory.cc DEPS vramtrace_shim)
