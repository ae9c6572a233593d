vramtrace_module(snapshot
  SOURCES ancestors.cc capture.cc copy_safety.cc copy_watchdog.cc inside_copy.cc glibc_heap.cc heap_map.cc heap_pause.cc holder_search.cc
          libtorch_layout.cc memory_map.cc native_roots.cc pointer_finder.cc process_copy.cc rtti.cc
          scanner.cc still_process.cc storages.cc threads.cc torch_objects.cc
  DEPS vramtrace_record)
