vramtrace_module(report SOURCES finding_text.cc json.cc page.cc text.cc why_text.cc DEPS vramtrace_analysis deps::json)
