#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tracker/read/torch_snapshot/opcodes.h"
#include "tracker/read/torch_snapshot/parse.h"
#include "tracker/read/torch_snapshot/text_operands.h"

namespace vramtrace::torch_snapshot {
namespace {

constexpr uint64_t kNewestProtocol = 5;
// Picklers number their memo from 0 or 1 without gaps, though a tool may have dropped entries.
constexpr uint64_t kMostMemoSlack = 1 << 16;
constexpr size_t kMemoPage = 1 << 12;

std::string NameOf(Op op) {
  switch (op) {
#define VRAMTRACE_OPCODE(name, code) \
  case Op::name:                     \
    return #name;
    VRAMTRACE_OPCODES(VRAMTRACE_OPCODE)
#undef VRAMTRACE_OPCODE
  }
  return absl::StrCat("0x", absl::Hex(static_cast<uint8_t>(op), absl::kZeroPad2));
}

struct EndOfFile {};

class Machine {
 public:
  Machine(Input& input, Builder& builder) : input_(input), builder_(builder) {}

  Parsed Run() {
    try {
      do {
        start_ = input_.offset();
        op_ = static_cast<Op>(Unsigned<1>());
      } while (Step());
      const Value root = builder_.Top();
      return {.root = root, .has_more = input_.Has(1) && Op{input_.TakeByte()} == Op::PROTO};
    } catch (const EndOfFile&) {
      return {.root = builder_.Unwind(), .is_cut = true};
    } catch (const Malformed& error) {
      throw Refusal(absl::StrCat(has_header_ ? "is damaged: " : "is damaged, or not a pickle: ",
                                 Place(), " ", error.what()));
    }
  }

 private:
  // A container on the stack that is in the memo too, which must follow as it is filled.
  struct Alias {
    size_t position;
    uint64_t index;
  };

  std::string Place() const { return absl::StrCat("opcode ", NameOf(op_), " at byte ", start_); }

  void Need(size_t count) {
    if (!input_.Has(count)) throw EndOfFile();
  }

  template <size_t kSize>
  uint64_t Unsigned() {
    Need(kSize);
    uint64_t number = 0;
    std::memcpy(&number, input_.Take(kSize).data(), kSize);
    return number;
  }

  // The start of the next line. It lasts until the next call.
  std::string_view Line() {
    constexpr size_t kLongestLine = kLongestText * 10;  // An escape has up to ten characters.
    line_.clear();
    for (size_t end = std::string_view::npos; end == std::string_view::npos;) {
      Need(1);
      end = input_.ready().find('\n');
      line_ +=
          input_.Take(std::min(end, input_.ready().size())).substr(0, kLongestLine - line_.size());
    }
    input_.TakeByte();
    return line_;
  }

  void PushInteger(uint64_t number) { builder_.Push(builder_.Integer(number)); }

  void PushLong(uint64_t size) {
    if (size > sizeof(uint64_t) + 1) return PushOther(size);
    Need(size);
    const std::string_view bytes = input_.Take(size);
    uint64_t number = size != 0 && (bytes.back() & 0x80) != 0 ? UINT64_MAX : 0;
    std::memcpy(&number, bytes.data(), std::min(size, sizeof number));
    // From 2^63 on, an address needs a ninth byte for its sign.
    const bool fits = size <= sizeof number || bytes.back() == 0;
    builder_.Push(fits ? builder_.Integer(number) : Value(Value::kOther));
  }

  void PushText(uint64_t size) {
    const size_t start = std::min(size, kLongestText + 1);
    Need(start);
    const Value text = builder_.Text(input_.Take(start));
    Skip(size - start);
    builder_.Push(text);
  }

  void PushOther(uint64_t size) {
    Skip(size);
    builder_.Push(Value(Value::kOther));
  }

  void Skip(uint64_t size) {
    if (size > kMostBytes) throw Malformed(absl::StrCat("has a length of ", size, " bytes"));
    if (size != 0 && !input_.Skip(size)) throw EndOfFile();
  }

  Value& Memo(uint64_t index) { return (*memo_[index / kMemoPage])[index % kMemoPage]; }

  void Put(uint64_t index) {
    // A pickler stores a value once, and then puts it in something.
    if (puts_ > builder_.items() + builder_.size() + kMostLoose)
      throw Malformed("makes far more memo entries than the file has values");
    if (index > puts_++ * 2 + kMostMemoSlack)
      throw Malformed(absl::StrCat("has the memo index ", index, ", far beyond the last"));
    while (index >= memo_.size() * kMemoPage) {
      builder_.Charge(kMemoPage * sizeof(Value));
      memo_.push_back(std::make_unique<std::array<Value, kMemoPage>>());
    }
    memo_size_ = std::max(memo_size_, index + 1);
    const Value value = Memo(index) = builder_.Top();
    if (!value.is_container()) return;
    Forget(builder_.size() - 1);
    aliases_.push_back({builder_.size() - 1, index});
  }

  void Get(uint64_t index) {
    if (index >= memo_size_)
      throw Malformed(absl::StrCat("refers to memo entry ", index, ", which was never stored"));
    builder_.Push(Memo(index));
  }

  // The items from `begin` on leave the stack.
  size_t Forget(size_t begin) {
    while (!aliases_.empty() && aliases_.back().position >= begin) aliases_.pop_back();
    return begin;
  }

  void Fill(Value::Kind kind, size_t begin) {
    Forget(begin);
    kind == Value::kList ? builder_.Append(begin) : builder_.SetItems(begin);
    if (!aliases_.empty() && aliases_.back().position == begin - 1)
      Memo(aliases_.back().index) = builder_.Top();
  }

  void Collect(Value::Kind kind, size_t begin) { builder_.Collect(kind, Forget(begin)); }

  // What a GLOBAL or a STACK_GLOBAL asks for, or nothing.
  std::string WantedName() {
    constexpr size_t kLongestName = 80;
    std::string name;
    if (op_ == Op::GLOBAL || op_ == Op::INST) {
      input_.Has(kLongestName);
      const std::string_view text = input_.ready().substr(0, kLongestName);
      name = absl::StrReplaceAll(std::string(text.substr(0, text.find('\n', text.find('\n') + 1))),
                                 {{"\n", "."}});
    } else if (op_ == Op::STACK_GLOBAL) {
      name = builder_.Top().text().substr(0, kLongestName);
      builder_.Drop(builder_.Last(1));
      name = std::string(builder_.Top().text().substr(0, kLongestName)) + "." + name;
    }
    return name.empty() ? "" : " (" + absl::CHexEscape(name) + ")";
  }

  [[noreturn]] void Refuse() {
    switch (op_) {
#define VRAMTRACE_OPCODE(name, code) case Op::name:
      VRAMTRACE_CODE_OPCODES(VRAMTRACE_OPCODE) {
        std::string name;
        try {
          name = WantedName();
        } catch (const Malformed&) {  // It is refused all the same.
        }
        throw Refusal(absl::StrCat("is refused: ", Place(), name,
                                   " could run code, and a memory snapshot is plain data. Nothing "
                                   "was executed"));
      }
#undef VRAMTRACE_OPCODE
      default:
        throw Malformed("is not one of pickle's");
    }
  }

  void CheckProtocol(uint64_t protocol) {
    has_header_ = true;
    if (protocol <= kNewestProtocol) return;
    throw Refusal(absl::StrCat("uses pickle protocol ", protocol, ", and this release reads 0 to ",
                               kNewestProtocol));
  }

  // Returns false at the end.
  bool Step() {
    // clang-format off
    switch (op_) {
      case Op::STOP: return false;
      case Op::PROTO: CheckProtocol(Unsigned<1>()); break;
      case Op::FRAME: Unsigned<8>(); break;
      case Op::MARK: builder_.Mark(); break;
      case Op::POP: builder_.Drop(Forget(builder_.Last(1))); break;
      case Op::POP_MARK: builder_.Drop(Forget(builder_.TakeMark())); break;
      case Op::DUP: builder_.Push(builder_.Top()); break;

      case Op::NONE: builder_.Push(Value()); break;
      case Op::NEWFALSE: PushInteger(0); break;
      case Op::NEWTRUE: PushInteger(1); break;
      case Op::BININT1: PushInteger(Unsigned<1>()); break;
      case Op::BININT2: PushInteger(Unsigned<2>()); break;
      case Op::BININT: PushInteger(static_cast<int32_t>(Unsigned<4>())); break;
      case Op::LONG1: PushLong(Unsigned<1>()); break;
      case Op::LONG4: PushLong(Unsigned<4>()); break;
      case Op::BINFLOAT:
        builder_.Push(builder_.Number(std::bit_cast<double>(__builtin_bswap64(Unsigned<8>()))));
        break;
      case Op::SHORT_BINUNICODE: case Op::SHORT_BINSTRING: PushText(Unsigned<1>()); break;
      case Op::BINUNICODE: case Op::BINSTRING: PushText(Unsigned<4>()); break;
      case Op::BINUNICODE8: PushText(Unsigned<8>()); break;
      case Op::SHORT_BINBYTES: PushOther(Unsigned<1>()); break;
      case Op::BINBYTES: PushOther(Unsigned<4>()); break;
      case Op::BINBYTES8: case Op::BYTEARRAY8: PushOther(Unsigned<8>()); break;

      case Op::EMPTY_LIST: case Op::EMPTY_TUPLE: case Op::EMPTY_SET:
        builder_.Push(Value(Value::kList));
        break;
      case Op::APPEND: Fill(Value::kList, builder_.Last(1)); break;
      case Op::APPENDS: case Op::ADDITEMS: Fill(Value::kList, builder_.TakeMark()); break;
      case Op::LIST: case Op::TUPLE: case Op::FROZENSET:
        Collect(Value::kList, builder_.TakeMark());
        break;
      case Op::TUPLE1: Collect(Value::kList, builder_.Last(1)); break;
      case Op::TUPLE2: Collect(Value::kList, builder_.Last(2)); break;
      case Op::TUPLE3: Collect(Value::kList, builder_.Last(3)); break;
      case Op::EMPTY_DICT: builder_.Push(Value(Value::kDict)); break;
      case Op::SETITEM: Fill(Value::kDict, builder_.Last(2)); break;
      case Op::SETITEMS: Fill(Value::kDict, builder_.TakeMark()); break;
      case Op::DICT: Collect(Value::kDict, builder_.TakeMark()); break;

      case Op::MEMOIZE: Put(memo_size_); break;
      case Op::BINPUT: Put(Unsigned<1>()); break;
      case Op::LONG_BINPUT: Put(Unsigned<4>()); break;
      case Op::BINGET: Get(Unsigned<1>()); break;
      case Op::LONG_BINGET: Get(Unsigned<4>()); break;

      case Op::INT: case Op::LONG: builder_.Push(ParseInteger(Line(), builder_)); break;
      case Op::FLOAT: builder_.Push(ParseFloat(Line(), builder_)); break;
      case Op::STRING: builder_.Push(builder_.Text(ParseQuoted(Line()))); break;
      case Op::UNICODE: builder_.Push(builder_.Text(ParseUnicode(Line()))); break;
      case Op::PUT: Put(ParseIndex(Line())); break;
      case Op::GET: Get(ParseIndex(Line())); break;
      default: Refuse();
    }
    // clang-format on
    return true;
  }

  Input& input_;
  Builder& builder_;
  Op op_ = Op::PROTO;
  uint64_t start_ = 0;
  bool has_header_ = false;
  std::string line_;
  // In pages, so that growing never holds two copies.
  std::vector<std::unique_ptr<std::array<Value, kMemoPage>>> memo_;
  uint64_t memo_size_ = 0;
  uint64_t puts_ = 0;
  std::vector<Alias> aliases_;  // In order of position.
};

}  // namespace

Parsed ParsePickle(Input& input, Builder& builder) { return Machine(input, builder).Run(); }

}  // namespace vramtrace::torch_snapshot
