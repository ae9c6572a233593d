vramtrace_module(report SOURCES boundary_text.cc finding_text.cc json.cc page.cc text.cc why_text.cc DEPS vramtrace_analysis deps::json)
