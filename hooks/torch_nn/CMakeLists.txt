vramtrace_hooks(torch_nn SOURCES module.cc parameters.cc
                DEPS vramtrace_loader)
