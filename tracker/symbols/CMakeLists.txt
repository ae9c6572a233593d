vramtrace_module(symbols
  SOURCES binary.cc debug_info.cc die.cc elf_file.cc modules.cc resolver.cc spelling.cc stacks.cc
          symbol_table.cc tidy.cc
  DEPS vramtrace_format deps::absl deps::backward deps::dw)
