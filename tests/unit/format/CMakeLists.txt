vramtrace_unit_test(format SOURCES format_test.cc limits_test.cc replay_test.cc
                    DEPS vramtrace_format_reader vramtrace_record)
