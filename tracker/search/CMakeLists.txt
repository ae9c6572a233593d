vramtrace_module(search SOURCES flow.cc loop_variables.cc place.cc recogniser.cc step_counter.cc)
