vramtrace_module(loader SOURCES dynamic_section.cc hook.cc search.cc DEPS vramtrace_shim)
vramtrace_hooks(loader SOURCES attach.cc dlsym.cc prefix_hook.cc DEPS vramtrace_loader)
