vramtrace_module(record SOURCES backlog.cc block_table.cc crowds.cc event_log.cc folds.cc found_folds.cc
                 process_folder.cc recorder.cc snapshots.cc tensors.cc thinning.cc timeline.cc
                 DEPS vramtrace_stack)
