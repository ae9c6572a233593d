vramtrace_hooks(timing
  SOURCES cupti.cc driver_calls.cc gpu_trace.cc cpu_load.cc native_marks.cc python_sample.cc
          sampler.cc trainer.cc
  DEPS vramtrace_loader)
