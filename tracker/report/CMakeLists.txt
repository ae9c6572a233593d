vramtrace_module(report
  SOURCES boundary_text.cc ending_text.cc finding_text.cc json.cc ledger_text.cc live_text.cc
          oom_text.cc page.cc pressure_json.cc printable.cc ranks_text.cc text.cc why_text.cc
          imported_json.cc imported_text.cc timing_json.cc timing_text.cc
  DEPS vramtrace_analysis deps::json)
vramtrace_module(summary SOURCES gate_json.cc gate_text.cc markdown.cc
                 DEPS vramtrace_gate vramtrace_report)
