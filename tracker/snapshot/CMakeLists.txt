vramtrace_module(snapshot
  SOURCES capture.cc glibc_heap.cc heap_pause.cc holder_search.cc libtorch_layout.cc memory_map.cc
          native_roots.cc rtti.cc scanner.cc storages.cc threads.cc torch_objects.cc
  DEPS vramtrace_record)
