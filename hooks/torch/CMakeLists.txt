vramtrace_hooks(torch SOURCES allocator.cc DEPS vramtrace_loader vramtrace_record)
