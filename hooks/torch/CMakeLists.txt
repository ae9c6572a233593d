vramtrace_hooks(torch SOURCES allocator.cc backward.cc failures.cc pools.cc
                DEPS vramtrace_loader)
