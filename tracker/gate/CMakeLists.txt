vramtrace_module(gate_files SOURCES baseline.cc pattern.cc suppressions.cc
                 DEPS deps::absl deps::json)
vramtrace_module(gate SOURCES gaps.cc gate.cc DEPS vramtrace_analysis vramtrace_gate_files)
