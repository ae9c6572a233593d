vramtrace_module(record SOURCES block_table.cc event_log.cc found_folds.cc process_folder.cc recorder.cc thinning.cc timeline.cc
                 DEPS vramtrace_stack)
