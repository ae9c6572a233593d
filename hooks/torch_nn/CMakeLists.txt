vramtrace_hooks(torch_nn SOURCES module.cc DEPS vramtrace_snapshot vramtrace_loader)
