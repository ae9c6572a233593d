vramtrace_hooks(malloc SOURCES malloc.cc DEPS vramtrace_shim)
target_compile_options(vramtrace_malloc_hooks PRIVATE -fno-builtin-malloc -fno-builtin-free -fno-plt)
