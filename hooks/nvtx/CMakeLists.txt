include(../cuda/Headers.cmake)
vramtrace_hooks(nvtx SOURCES injection.cc ranges.cc
                DEPS vramtrace_shim deps::cuda_headers)
