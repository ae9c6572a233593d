vramtrace_module(size SOURCES size.cc)
vramtrace_module(job SOURCES job.cc)
vramtrace_module(base SOURCES file_thread.cc guard.cc handoff.cc host_memory.cc loader_lock.cc
                 mutex.cc own_thread.cc safe_read.cc settings.cc
                 DEPS vramtrace_job vramtrace_size deps::absl_headers)
# Replaces operator new in whatever links it, so only the shim does.
vramtrace_module(private_heap OBJECT SOURCES private_heap.cc DEPS vramtrace_base)
