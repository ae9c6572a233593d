vramtrace_unit_tests(advice allocator gate growth leaks oom summary DEPS vramtrace_report)
