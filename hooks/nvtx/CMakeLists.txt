include(../cuda/Headers.cmake)
vramtrace_hooks(nvtx SOURCES injection.cc ranges.cc
                DEPS vramtrace_privacy vramtrace_session deps::cuda_headers)
