vramtrace_module(forecast SOURCES forecast.cc DEPS vramtrace_size)
