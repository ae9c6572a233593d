vramtrace_hooks(python
  SOURCES api.cc attach.cc bytecode.cc fold_search.cc code_info.cc collector.cc object_graph.cc references.cc edge_names.cc fold_function.cc frames.cc gil_proxy.cc heap.cc
          heap_roots.cc layout.cc models.cc objects.cc stack_reader.cc
          binding.cc builtins.cc destroying.cc shutdown.cc
  DEPS vramtrace_shim)
