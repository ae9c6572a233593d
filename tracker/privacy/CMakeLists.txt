vramtrace_module(privacy SOURCES names.cc snapshot.cc source.cc)
