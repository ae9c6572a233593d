vramtrace_unit_tests(allocator gate leaks oom DEPS vramtrace_report)
