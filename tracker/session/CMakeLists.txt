vramtrace_module(session SOURCES abridger.cc aftermath.cc discounts.cc marked_folds.cc pacer.cc
                 found_folds.cc listener.cc outlook.cc post_mortem.cc room.cc session.cc
                 pending.cc take.cc
                 DEPS vramtrace_forecast vramtrace_search vramtrace_snapshot)
vramtrace_module(api OBJECT SOURCES analyze.cc c_api.cc lifetime.cc DEPS vramtrace_session deps::json)
