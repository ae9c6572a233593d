vramtrace_unit_test(snapshot SOURCES ancestors_test.cc copy_watchdog_test.cc glibc_heap_test.cc
                    DEPS vramtrace_snapshot)
