vramtrace_unit_tests(advice allocator gate growth leaks oom DEPS vramtrace_report)
