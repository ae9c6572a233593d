vramtrace_unit_test(gate SOURCES gate_test.cc DEPS vramtrace_gate)
