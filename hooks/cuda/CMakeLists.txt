include(Headers.cmake)
vramtrace_hooks(cuda
  SOURCES allocations.cc arrays.cc driver.cc entry_points.cc graphs.cc private_pools.cc
          stream_pools.cc virtual_memory.cc
  DEPS vramtrace_loader vramtrace_session deps::cuda_headers)
