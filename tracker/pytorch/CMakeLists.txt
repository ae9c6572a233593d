vramtrace_module(pytorch
  SOURCES analyze.cc builder.cc findings.cc history.cc input.cc json.cc namesakes.cc ooms.cc
          pickle.cc profile.cc read.cc schema.cc sites.cc stacks.cc text_operands.cc timeline.cc
          trace.cc
  DEPS vramtrace_analysis deps::json deps::zlib)
