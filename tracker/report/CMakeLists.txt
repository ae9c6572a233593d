vramtrace_module(report
  SOURCES boundary_text.cc ending_text.cc finding_text.cc json.cc live_text.cc page.cc ranks_text.cc
          text.cc why_text.cc
  DEPS vramtrace_analysis deps::json)
