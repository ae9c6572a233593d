vramtrace_module(analysis
  SOURCES analyze.cc describe.cc devices.cc ending.cc fate.cc fit.cc found_folds.cc holder_graph.cc
          leaks.cc ledger.cc notebook.cc oom.cc oom_advice.cc ownership.cc ranks.cc
          previous_pass.cc retained.cc routes.cc
          segments.cc stacks.cc stage.cc step_growth.cc steps.cc timing.cc
          timing_advice.cc uneven.cc unrooted.cc why.cc
  DEPS vramtrace_forecast vramtrace_privacy vramtrace_rules vramtrace_size vramtrace_slices deps::absl)
