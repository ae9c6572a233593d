vramtrace_module(analysis
  SOURCES analyze.cc describe.cc devices.cc fate.cc holder_graph.cc leaks.cc notebook.cc ownership.cc
          retained.cc routes.cc stacks.cc steps.cc unrooted.cc why.cc
          ending.cc ranks.cc found_folds.cc step_growth.cc
  DEPS vramtrace_forecast vramtrace_rules vramtrace_size deps::absl)
