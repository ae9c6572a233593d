vramtrace_shim_test(nvtx_test SOURCES nvtx_test.cc
                    LIBRARIES vramtrace deps::cuda_headers GTest::gmock_main)
set(program $<TARGET_FILE:nvtx_test>)
vramtrace_add_shim_test(nvtx.folds unit VRAMTRACE_FOLD_RANGE=fold* ${program} --gtest_filter=Folds.*)
vramtrace_add_shim_test(nvtx.unasked unit ${program} --gtest_filter=Unasked.*)
vramtrace_add_shim_test(nvtx.profiler unit VRAMTRACE_FOLD_RANGE=fold*
                        NVTX_INJECTION64_PATH=libprofiler.so ${program} --gtest_filter=Profiler.*)
