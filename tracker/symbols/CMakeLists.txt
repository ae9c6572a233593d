vramtrace_module(symbols
  SOURCES binary.cc chunks.cc control_block.cc debug_info.cc die.cc elf_file.cc
          frame_variables.cc holders.cc library_types.cc modules.cc places.cc resolver.cc
          roots.cc spelling.cc stacks.cc symbol_table.cc tidy.cc types.cc words.cc
  DEPS vramtrace_format deps::absl deps::backward deps::dw)

# Abseil's archives refer to each other, and CMake keeps a group whole only if it is one item.
get_target_property(absl_group deps::absl INTERFACE_LINK_LIBRARIES)
list(TRANSFORM absl_group REPLACE "^-Wl," "")
list(JOIN absl_group "," absl_group)
target_link_libraries(vramtrace_symbols PUBLIC "-Wl,${absl_group}")
