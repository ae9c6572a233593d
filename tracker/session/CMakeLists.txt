vramtrace_module(session SOURCES session.cc DEPS vramtrace_snapshot)
vramtrace_module(api OBJECT SOURCES analyze.cc c_api.cc lifetime.cc DEPS vramtrace_session deps::json)
