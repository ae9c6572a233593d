vramtrace_module(stack SOURCES capture.cc frame_rule.cc modules.cc stack_table.cc trail.cc unwind.cc
                 DEPS vramtrace_base vramtrace_format)
# The unwinder's symbols stay private, so the program's exceptions never run through this copy.
target_link_options(vramtrace_stack INTERFACE -static-libgcc -static-libstdc++)
