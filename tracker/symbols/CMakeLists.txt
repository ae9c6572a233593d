vramtrace_module(symbols
  SOURCES binary.cc chunks.cc control_block.cc debug_info.cc die.cc elf_file.cc
          frame_variables.cc holders.cc library_types.cc modules.cc places.cc resolver.cc
          roots.cc spelling.cc stacks.cc symbol_table.cc tidy.cc types.cc words.cc
  DEPS vramtrace_format vramtrace_privacy deps::absl deps::dw)
