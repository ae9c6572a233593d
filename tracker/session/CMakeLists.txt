vramtrace_module(session SOURCES session.cc DEPS vramtrace_record)
vramtrace_module(api OBJECT SOURCES c_api.cc lifetime.cc DEPS vramtrace_session)
