#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

constexpr int kMaxDepth = 64;

constexpr std::array kDropped = {
    "(anonymous namespace)::", "{anonymous}::", "__cxx11::", "__1::", "_V2::",
};
constexpr std::array kLambdaOpenings = {"{lambda(", "<lambda(", "(lambda at "};
constexpr std::array kDefaultArguments = {
    "std::allocator<",
    "std::char_traits<",
    "std::less<",
    "std::hash<",
    "std::equal_to<",
    "std::default_delete<",
    "__gnu_cxx::_S_",
    "c10::detail::intrusive_target_default_null_type<",
    "(__gnu_cxx::_Lock_policy)",
};

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; }

bool IsDefault(const std::string& argument) {
  return std::any_of(kDefaultArguments.begin(), kDefaultArguments.end(),
                     [&](const char* start) { return argument.starts_with(start); });
}

class Tidier {
 public:
  explicit Tidier(std::string_view text) : rest_(text) {}

  std::string All() {
    std::string out = Item(0);
    out += rest_;
    return out;
  }

 private:
  bool Take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string_view TakeCount(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void SkipBrackets() {
    const char open = rest_.front();
    const char close = open == '(' ? ')' : static_cast<char>(open + 2);  // <>, [] and {} in ASCII.
    int depth = 0;
    do {
      const char c = TakeCount(1).front();
      depth += static_cast<int>(c == open) - static_cast<int>(c == close);
    } while (depth > 0 && !rest_.empty());
  }

  std::vector<std::string> List(int depth) {
    std::vector<std::string> items;
    do {
      std::string item = Item(depth + 1);
      if (!item.empty()) items.push_back(std::move(item));
    } while (Take(","));
    TakeCount(1);
    return items;
  }

  // Reads up to a comma or a closing bracket that is not its own.
  std::string Item(int depth) {
    if (depth > kMaxDepth) return std::string(TakeCount(rest_.size()));
    const auto take = [&](const char* text) { return Take(text); };
    const auto is_next = [&](const char* text) { return rest_.starts_with(text); };
    std::string out;
    while (!rest_.empty() && rest_[0] != ',' && rest_[0] != '>' && rest_[0] != ')') {
      if (std::any_of(kDropped.begin(), kDropped.end(), take)) continue;
      if (is_next("[abi:") || is_next("[clone ")) {
        SkipBrackets();
      } else if (!FollowsName(out) &&
                 std::any_of(kLambdaOpenings.begin(), kLambdaOpenings.end(), is_next)) {
        SkipBrackets();
        out += kLambda;
      } else if (Take("<")) {
        Arguments(out, depth);
      } else if (Take("(")) {
        Parameters(out, depth);
      } else if (IsWordCharacter(rest_[0])) {
        Word(out);
      } else if (Take(" ")) {
        const bool binds_left =
            !rest_.empty() && absl::StrContains("*&([", rest_[0]) && !is_next(kDropped[0]);
        if (!out.empty() && out.back() != ' ' && !binds_left) out += ' ';
      } else {
        out += is_next("->") ? TakeCount(2) : TakeCount(1);
      }
    }
    absl::StripTrailingAsciiWhitespace(&out);
    return out;
  }

  static bool FollowsName(const std::string& out) {
    return !out.empty() && IsWordCharacter(out.back());
  }

  void Arguments(std::string& out, int depth) {
    std::vector<std::string> arguments = List(depth);
    if (!out.ends_with("std::pair") && !out.ends_with("std::tuple")) {
      while (arguments.size() > 1 && IsDefault(arguments.back())) arguments.pop_back();
    }
    if (arguments.size() == 1 && arguments[0] == "char") {
      for (const std::string_view name : {"basic_string", "basic_string_view"}) {
        if (!out.ends_with("std::" + std::string(name))) continue;
        out.erase(out.size() - name.size(), name.find("string"));
        return;
      }
    }
    absl::StrAppend(&out, "<", absl::StrJoin(arguments, ", "), ">");
  }

  void Parameters(std::string& out, int depth) {
    const std::vector<std::string> parameters = List(depth);
    if (Take("::") || Take(" const::")) {
      out += out == "main" ? "::" : "()::";  // As the demangler has it.
    } else {
      absl::StrAppend(&out, "(", absl::StrJoin(parameters, ", "), ")");
    }
  }

  void Word(std::string& out) {
    std::string_view word =
        TakeCount(std::find_if_not(rest_.begin(), rest_.end(), IsWordCharacter) - rest_.begin());
    if (word == "const" && !out.empty()) {
      absl::StripTrailingAsciiWhitespace(&out);
      out = absl::StrContains("*&)", out.back()) ? out + " const" : "const " + out;
    } else if (word.starts_with("$_")) {  // Clang's name for a lambda.
      out += kLambda;
    } else if (absl::ascii_isdigit(word[0])) {
      while (word.back() == 'u' || word.back() == 'l' || word.back() == 'U' || word.back() == 'L') {
        word.remove_suffix(1);
      }
      out += word;
    } else {
      out += word;
      if (word == "operator") out += OperatorSign();
    }
  }

  std::string_view OperatorSign() {
    if (rest_.starts_with("()")) return TakeCount(2);
    return TakeCount(rest_.find_first_not_of("<>=!+-*/%^&|~,"));
  }

  std::string_view rest_;
};

}  // namespace

std::string Tidy(std::string_view name) {
  // GCC's DWARF spells the integers in an order of its own.
  return absl::StrReplaceAll(Tidier(name).All(), {{"long long unsigned int", "unsigned long long"},
                                                  {"long unsigned int", "unsigned long"},
                                                  {"short unsigned int", "unsigned short"},
                                                  {"long int", "long"},
                                                  {"short int", "short"}});
}

}  // namespace vramtrace::symbols
