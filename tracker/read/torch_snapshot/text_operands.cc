#include "tracker/read/torch_snapshot/text_operands.h"

#include <charconv>

#include "absl/strings/escaping.h"

namespace vramtrace::torch_snapshot {
namespace {

// Returns false for a number that is well formed but too large.
template <class Number, class... Base>
bool Parse(std::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  if (end != text.end() || error == std::errc::invalid_argument)
    throw Malformed("has a bad number");
  return error == std::errc();
}

void AppendUtf8(uint32_t code, std::string& out) {
  if (code > 0x10ffff) throw Malformed("has a bad escape");
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLeads[more] | code >> (6 * more));
  for (int i = more; i-- > 0;) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

}  // namespace

Value ParseInteger(std::string_view line, Builder& builder) {
  if (line.ends_with('L')) line.remove_suffix(1);
  const bool is_negative = line.starts_with('-');
  uint64_t number = 0;
  if (!Parse(line.substr(is_negative ? 1 : 0), number)) return Value(Value::kOther);
  return builder.Integer(is_negative ? -number : number);
}

Value ParseFloat(std::string_view line, Builder& builder) {
  double number = 0;
  return Parse(line, number) ? builder.Number(number) : Value(Value::kOther);
}

uint64_t ParseIndex(std::string_view line) {
  uint64_t index = 0;
  return Parse(line, index) ? index : UINT64_MAX;
}

// Python's raw-unicode-escape: Latin-1, in which only \u and \U mean anything.
std::string ParseUnicode(std::string_view line) {
  std::string text;
  while (!line.empty()) {
    const size_t digits = line.starts_with("\\u") ? 4 : line.starts_with("\\U") ? 8 : 0;
    const size_t size = digits == 0 ? 1 : digits + 2;
    if (size > line.size()) break;
    uint32_t code = static_cast<uint8_t>(line.front());
    if (digits != 0) Parse(line.substr(2, digits), code, 16);
    AppendUtf8(code, text);
    line.remove_prefix(size);
  }
  return text;
}

std::string ParseQuoted(std::string_view line) {
  if (!line.starts_with('\'') && !line.starts_with('"')) throw Malformed("has no quotes");
  const char quote = line.front();
  line.remove_prefix(1);
  if (line.ends_with(quote)) line.remove_suffix(1);
  std::string text;
  return absl::CUnescape({line.data(), line.size()}, &text) ? text : std::string(line);
}

}  // namespace vramtrace::torch_snapshot
