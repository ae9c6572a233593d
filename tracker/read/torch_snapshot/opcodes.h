// Pickle's opcodes, under the names that Python's pickletools gives them.
#pragma once

#include <cstdint>

namespace vramtrace::torch_snapshot {

// clang-format off
#define VRAMTRACE_DATA_OPCODES(OP)                                                                \
  OP(PROTO, 0x80) OP(FRAME, 0x95) OP(STOP, '.') OP(MARK, '(') OP(POP, '0') OP(POP_MARK, '1')      \
  OP(DUP, '2') OP(NONE, 'N') OP(NEWTRUE, 0x88) OP(NEWFALSE, 0x89) OP(BININT, 'J')                 \
  OP(BININT1, 'K') OP(BININT2, 'M') OP(LONG1, 0x8a) OP(LONG4, 0x8b) OP(BINFLOAT, 'G')             \
  OP(SHORT_BINUNICODE, 0x8c) OP(BINUNICODE, 'X') OP(BINUNICODE8, 0x8d) OP(SHORT_BINSTRING, 'U')   \
  OP(BINSTRING, 'T') OP(SHORT_BINBYTES, 'C') OP(BINBYTES, 'B') OP(BINBYTES8, 0x8e)                \
  OP(BYTEARRAY8, 0x96) OP(EMPTY_LIST, ']') OP(LIST, 'l') OP(APPEND, 'a') OP(APPENDS, 'e')         \
  OP(EMPTY_TUPLE, ')') OP(TUPLE, 't') OP(TUPLE1, 0x85) OP(TUPLE2, 0x86) OP(TUPLE3, 0x87)          \
  OP(EMPTY_SET, 0x8f) OP(ADDITEMS, 0x90) OP(FROZENSET, 0x91) OP(EMPTY_DICT, '}') OP(DICT, 'd')    \
  OP(SETITEM, 's') OP(SETITEMS, 'u') OP(MEMOIZE, 0x94) OP(BINPUT, 'q') OP(LONG_BINPUT, 'r')       \
  OP(BINGET, 'h') OP(LONG_BINGET, 'j') OP(INT, 'I') OP(LONG, 'L') OP(FLOAT, 'F')                  \
  OP(STRING, 'S') OP(UNICODE, 'V') OP(PUT, 'p') OP(GET, 'g')

// They import, call or ask the loader for something.
#define VRAMTRACE_CODE_OPCODES(OP)                                                                \
  OP(GLOBAL, 'c') OP(STACK_GLOBAL, 0x93) OP(REDUCE, 'R') OP(BUILD, 'b') OP(INST, 'i')             \
  OP(OBJ, 'o') OP(NEWOBJ, 0x81) OP(NEWOBJ_EX, 0x92) OP(EXT1, 0x82) OP(EXT2, 0x83) OP(EXT4, 0x84)  \
  OP(PERSID, 'P') OP(BINPERSID, 'Q') OP(NEXT_BUFFER, 0x97) OP(READONLY_BUFFER, 0x98)

#define VRAMTRACE_OPCODES(OP) VRAMTRACE_DATA_OPCODES(OP) VRAMTRACE_CODE_OPCODES(OP)
// clang-format on

#define VRAMTRACE_OPCODE(name, code) name = (code),
enum class Op : uint8_t { VRAMTRACE_OPCODES(VRAMTRACE_OPCODE) };
#undef VRAMTRACE_OPCODE

}  // namespace vramtrace::torch_snapshot
