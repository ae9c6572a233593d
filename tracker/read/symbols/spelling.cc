#include "tracker/read/symbols/spelling.h"

#include <cxxabi.h>

#include <charconv>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace vramtrace::symbols {
namespace {

constexpr size_t kLongestArguments = 48;
constexpr std::string_view kOperator = "operator";

// The index after the bracket that closes the one at `open`.
size_t AfterBrackets(std::string_view text, size_t open) {
  int depth = 0;
  for (size_t i = open; i < text.size(); ++i) {
    if (text[i] == '<' || text[i] == '(' || text[i] == '{') ++depth;
    if ((text[i] == '>' || text[i] == ')' || text[i] == '}') && --depth == 0) return i + 1;
  }
  return text.size();
}

// The length of "operator()", "operator<<" or "operator" at `at`, or 0.
size_t OperatorLength(std::string_view text, size_t at) {
  if (at > 0 && text[at - 1] != ':' && text[at - 1] != ' ') return 0;
  std::string_view rest = text.substr(at);
  if (!rest.starts_with(kOperator)) return 0;
  rest.remove_prefix(kOperator.size());
  if (rest.empty() || absl::ascii_isalnum(rest[0]) || rest[0] == '_') return 0;
  if (rest.starts_with("()")) return kOperator.size() + 2;
  return kOperator.size() + std::min(rest.size(), rest.find_first_not_of("<>=-"));
}

// The demangler refuses names of over 1,024 characters, which LibTorch's dispatcher has many of.
// This reads as far as the first template arguments.
std::string LeadingNames(std::string_view mangled) {
  std::string_view rest =
      mangled.substr(std::min(mangled.size(), mangled.find_first_not_of("_ZNKL")));
  std::string out;
  if (rest.starts_with("St")) {
    out = "std";
    rest.remove_prefix(2);
  }
  for (;;) {
    size_t length = 0;
    const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), length).ptr;
    rest.remove_prefix(end - rest.data());
    if (length == 0 || length > rest.size()) break;
    if (!rest.starts_with("_GLOBAL__N")) {
      out += out.empty() ? "" : "::";
      out += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  if (out.empty()) return std::string(mangled);
  return rest.starts_with('I') ? out + "<...>" : out;
}

std::string Demangle(std::string_view mangled) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(std::string(mangled).c_str(), nullptr, nullptr, nullptr), std::free);
  return text != nullptr ? Tidy(text.get()) : LeadingNames(mangled);
}

std::string SymbolName(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  if (symbol.starts_with("_Z")) return Demangle(symbol);
  return std::string(symbol.substr(0, symbol.find('.', 1)));  // As in "main.cold".
}

}  // namespace

std::string ShortFunctionName(std::string_view tidy) {
  std::string out;
  bool in_operator = false;  // Its name may have spaces.
  for (size_t i = 0; i < tidy.size();) {
    size_t end = i + 1;
    if (const size_t length = OperatorLength(tidy, i); length > 0) {
      end = i + length;
      in_operator = true;
    } else if (tidy[i] == '<' || tidy[i] == '(' || tidy[i] == '{') {
      end = AfterBrackets(tidy, i);
      if (tidy[i] == '(' && !tidy.substr(end).starts_with("::") && !out.ends_with("decltype"))
        break;
    }
    if (tidy[i] == ' ' && !in_operator) {
      out.clear();  // That was the return type.
    } else {
      out += tidy[i] == '<' && end - i > kLongestArguments ? "<...>" : tidy.substr(i, end - i);
    }
    i = end;
  }
  return absl::StrReplaceAll(
      out, {{"{lambda}::operator()()", "{lambda}"}, {"{lambda}::operator()", "{lambda}"}});
}

std::string FunctionName(std::string_view symbol) { return ShortFunctionName(SymbolName(symbol)); }

std::string VariableName(std::string_view symbol) {
  std::string name = SymbolName(symbol);
  // Link-time optimization adds a suffix that the demangler takes on functions only.
  return name.starts_with("_Z") ? SymbolName(symbol.substr(0, symbol.find('.'))) : name;
}

std::string RttiName(std::string_view mangled) {
  if (mangled.starts_with('*')) mangled.remove_prefix(1);  // Marks internal linkage.
  return mangled.empty() ? "" : Demangle(mangled);
}

std::string WithoutArguments(std::string_view tidy) {
  std::string out;
  for (size_t i = 0; i < tidy.size();) {
    if (tidy[i] == '<') {
      i = AfterBrackets(tidy, i);
    } else {
      out += tidy[i++];
    }
  }
  return out;
}

std::vector<std::string> TemplateArguments(std::string_view tidy) {
  std::vector<std::string> arguments;
  const size_t open = tidy.find('<');
  if (open == std::string_view::npos) return arguments;
  size_t start = open + 1;
  for (size_t i = start; i < tidy.size();) {
    if (tidy[i] == ',' || tidy[i] == '>') {
      arguments.emplace_back(tidy.substr(start, i - start));
      if (tidy[i] == '>') break;
      start = i += 2;
    } else {
      i = tidy[i] == '<' || tidy[i] == '(' ? AfterBrackets(tidy, i) : i + 1;
    }
  }
  return arguments;
}

std::string LastIdentifier(std::string_view tidy) {
  const std::string name = WithoutArguments(tidy);
  return name.substr(name.rfind(':') + 1);
}

}  // namespace vramtrace::symbols
