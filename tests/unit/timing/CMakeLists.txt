vramtrace_unit_test(timing SOURCES journal_test.cc limit_test.cc merger_test.cc quota_test.cc
                    DEPS vramtrace_recording vramtrace_report vramtrace_timing)
