// A lexer that knows only literals, comments, names and brackets. It accepts any text.
#include "tracker/common/privacy/source.h"

#include <algorithm>
#include <optional>

#include "tracker/common/privacy/ascii.h"
#include "tracker/common/privacy/names.h"

namespace vramtrace::privacy {
namespace {

using std::string_view;

struct Literal {
  string_view opening;  // The quote, and a C++ raw string's delimiter.
  string_view body;
  string_view closing;  // Empty if it is never closed.

  size_t size() const { return opening.size() + body.size() + closing.size(); }
};

bool IsQuote(char c) { return c == '"' || c == '\''; }

bool IsFormatPrefix(string_view prefix) {
  static constexpr string_view kPrefixes[] = {"f", "fr", "rf", "t", "tr", "rt"};
  return IsListed(prefix, kPrefixes);
}

// `text` begins with the quote. `levels` bounds the recursion into f-strings' fields, which from
// Python 3.12 may have the same quotes again, and line breaks.
Literal ScanQuoted(string_view text, bool may_be_triple, bool has_fields, int levels = 8) {
  const bool is_triple = may_be_triple && (text.starts_with("\"\"\"") || text.starts_with("'''"));
  const string_view quote = text.substr(0, is_triple ? 3 : 1);
  size_t at = quote.size();
  for (int braces = 0; at < text.size(); ++at) {
    const string_view rest = text.substr(at);
    if (braces > 0 && IsQuote(rest[0]) && levels > 0) {
      const bool is_format = IsFormatPrefix(text.substr(at - 1, 1));
      const Literal inner = ScanQuoted(rest, true, is_format, levels - 1);
      // A lone quote is the fill character of a format, as in {x:'>9}.
      if (!inner.closing.empty() || is_format) {
        at += inner.size() - 1;
        continue;
      }
    }
    if (rest.starts_with(quote))
      return {quote, text.substr(quote.size(), at - quote.size()), quote};
    if (rest[0] == '\n' && !is_triple && braces == 0) break;
    if (rest[0] == '\\' && !rest.starts_with("\\{")) {
      at += rest.starts_with("\\\r\n") ? 2 : 1;
    } else if (has_fields && braces == 0 && rest.starts_with("{{")) {
      ++at;
    } else if (has_fields) {
      braces = std::max(0, braces + (rest[0] == '{') - (rest[0] == '}'));
    }
  }
  return {quote, text.substr(quote.size(), at - quote.size()), ""};
}

// C++'s R"delimiter(...)delimiter", from its quote.
Literal ScanRaw(string_view text) {
  constexpr size_t kLongestOpening = 18;
  const size_t open = text.substr(0, kLongestOpening).find_first_of("( \"\n", 1);
  if (open == text.npos || text[open] != '(') return ScanQuoted(text, false, false);
  const std::string closing = ")" + std::string(text.substr(1, open - 1)) + '"';
  const size_t close = std::min(text.find(closing, open), text.size());
  return {text.substr(0, open + 1), text.substr(open + 1, close - open - 1),
          text.substr(close, closing.size())};
}

// Whether a literal is a name, a pattern for one such as "fold {k}\n", or only punctuation.
bool IsHarmless(string_view body) {
  constexpr size_t kLongestCharacter = 4;  // As in '\x1b'.
  if (body.size() == 1 || (body.starts_with('\\') && body.size() <= kLongestCharacter)) return true;
  if (body.size() > kLongestName) return false;
  std::string name;
  for (size_t at = 0; at < body.size(); ++at) {
    const string_view rest = body.substr(at);
    const size_t field_end =
        EndOfRun(rest, 1, [](char c) { return IsInIdentifier(c) || IsAnyOf(c, " .:+-*!=[]()"); });
    if (rest.starts_with("\\n") || rest.starts_with("\\t")) {
      name += ' ';
      ++at;
    } else if (rest[0] == '{' && rest.substr(field_end).starts_with('}')) {
      const string_view field = rest.substr(1, field_end - 1);
      if (MaskWords(field) != field) return false;
      name += '0';
      at += field_end;
    } else {
      name += rest[0];
    }
  }
  return std::ranges::all_of(name, [](char c) { return IsAscii(c) && !IsAlphanumeric(c); }) ||
         LooksLikeName(name);
}

class Masker {
 public:
  Masker(string_view source, Language language)
      : rest_(source), is_python_(language == Language::kPython) {}

  std::string Run() {
    while (!rest_.empty()) {
      if (rest_.starts_with(is_python_ ? "#" : "//")) {
        TakeComment(is_python_ ? 1 : 2, "\n");
      } else if (!is_python_ && rest_.starts_with("/*")) {
        TakeComment(2, "*/");
      } else if (IsQuote(rest_[0])) {
        TakeLiteral("");
      } else if (IsInIdentifier(rest_[0])) {
        TakeWord();
      } else {
        TakePunctuation();
      }
    }
    return std::move(masked_);
  }

  // The text ended in a string that may instead have begun on an earlier line, and ended here.
  bool may_begin_in_string() const { return may_begin_in_string_; }

 private:
  void Copy(size_t size) {
    masked_ += rest_.substr(0, size);
    rest_.remove_prefix(std::min(size, rest_.size()));
  }

  // What follows, after any spaces.
  string_view Ahead() const {
    return rest_.substr(EndOfRun(rest_, 0, [](char c) { return c == ' '; }));
  }

  void TakeComment(size_t opening, string_view closing) {
    Copy(opening);
    string_view body = rest_.substr(0, rest_.find(closing));
    rest_.remove_prefix(body.size());
    // As in Connect(/*password=*/"word").
    if (closing != "\n" && body.ends_with('=') && NamesCredential(body)) BeginCredential(depth_);
    for (size_t end; (end = body.find('\n')) != body.npos; body.remove_prefix(end + 1))
      masked_ += MaskWords(body.substr(0, end)) + '\n';
    masked_ += MaskWords(body);
    if (closing != "\n") Copy(closing.size());
  }

  void TakeWord() {
    static constexpr string_view kPrefixes[] = {"b",  "br", "l",  "lr", "r",
                                                "rb", "u",  "u8", "ur", "u8r"};
    // In C++, 1'000 is one number.
    const bool is_number = !is_python_ && IsDigit(rest_[0]);
    const string_view word = rest_.substr(0, EndOfRun(rest_, 0, [&](char c) {
                                            return IsInIdentifier(c) || (is_number && c == '\'');
                                          }));
    Copy(word.size());
    if (!rest_.empty() && IsQuote(rest_[0]) && (IsListed(word, kPrefixes) || IsFormatPrefix(word)))
      return TakeLiteral(word);
    const string_view ahead = Ahead();
    if (NamesCredential(word) && !ahead.starts_with('.') && !ahead.starts_with("->")) {
      BeginCredential(depth_);
    } else if (credential_depth_ && depth_ > *credential_depth_ && word != "default" &&
               word != "value" && ahead.starts_with('=') && !ahead.starts_with("==")) {
      is_other_argument_ = true;
    }
    last_ = 'a';
  }

  void TakePunctuation() {
    const char c = rest_[0];
    Copy(c == '\\' && rest_.starts_with("\\\n") ? 2 : 1);
    if (IsAnyOf(c, "([{")) ++depth_;
    if (IsAnyOf(c, ")]}")) --depth_;
    if (IsAnyOf(c, ",)")) is_other_argument_ = false;
    const bool ends_statement =
        c == ';' || (c == '\n' && (is_python_ ? depth_ <= 0 : is_in_directive_));
    is_in_directive_ = c == '#' || (is_in_directive_ && c != '\n');
    if (credential_depth_ && (ends_statement || depth_ < *credential_depth_ ||
                              (c == ',' && depth_ == *credential_depth_))) {
      credential_depth_.reset();
    }
    if (IsAnyOf(c, " \t\r\n\\")) return;
    last_ = c == '[' && IsAnyOf(last_, "a])") ? kSubscript : c;
  }

  void BeginCredential(int depth) {
    credential_depth_ = std::min(credential_depth_.value_or(depth), depth);
    is_other_argument_ = false;
  }

  void TakeLiteral(string_view prefix) {
    const Literal literal =
        !is_python_ && prefix.ends_with('R') && rest_[0] == '"'
            ? ScanRaw(rest_)
            : ScanQuoted(rest_, is_python_, is_python_ && IsFormatPrefix(prefix));
    const bool is_whole = !literal.closing.empty() && literal.body.find('\n') == literal.body.npos;
    const bool is_credential = credential_depth_ && !is_other_argument_ && last_ != kSubscript;
    if (is_whole && (literal.body.empty() || (!is_credential && IsHarmless(literal.body)))) {
      Copy(literal.size());
      NoteKey(literal.body);
    } else {
      const std::string mask = rest_[0] + std::string(kMask) + rest_[0];
      masked_ += mask;
      for (const char c : literal.body) {
        if (c == '\n') masked_ += '\n' + mask;
      }
      rest_.remove_prefix(literal.size());
      may_begin_in_string_ = literal.closing.empty() && !IsAnyOf(last_, "([{=,+") &&
                             (is_python_ ? literal.opening.size() == 3 : last_ == ')');
    }
    last_ = '"';
  }

  // A literal names a credential in {"token": x}, environ["TOKEN"] = x and setenv("TOKEN", x).
  void NoteKey(string_view key) {
    if (!NamesCredential(key)) return;
    const string_view ahead = Ahead();
    if (ahead.starts_with(':')) {
      BeginCredential(depth_);
    } else if (last_ == kSubscript) {
      const size_t next = ahead.find_first_not_of("] ");
      if (next != ahead.npos && IsAnyOf(ahead[next], "=!")) BeginCredential(depth_ - 1);
    } else if (IsAnyOf(last_, "({") && ahead.starts_with(',')) {
      Copy(rest_.size() - ahead.size() + 1);
      BeginCredential(depth_);
    }
  }

  static constexpr char kSubscript = 's';

  string_view rest_;
  const bool is_python_;
  std::string masked_;
  char last_ = '=';  // The last token: its character, 'a' for a word, or kSubscript for that '['.
  int depth_ = 0;    // Of brackets.
  // Set from a credential's name to the end of the expression that is given to it.
  std::optional<int> credential_depth_;
  bool is_other_argument_ = false;  // As in cls_token = zeros(8, device="cuda").
  bool is_in_directive_ = false;
  bool may_begin_in_string_ = false;
};

}  // namespace

Language LanguageOf(string_view file) {
  static constexpr string_view kPython[] = {"py", "pyw", "pyx", "pxi", "ipy", "ipynb"};
  const string_view name = file.substr(file.rfind('/') + 1);
  const size_t dot = name.rfind('.');
  return dot == name.npos || IsListed(name.substr(dot + 1), kPython) ? Language::kPython
                                                                     : Language::kCpp;
}

std::string MaskSource(string_view source, Language language) {
  return Masker(source, language).Run();
}

std::string MaskLine(string_view line, Language language) {
  Masker masker(line, language);
  std::string masked = masker.Run();
  return masker.may_begin_in_string() ? '"' + std::string(kMask) + '"' : masked;
}

}  // namespace vramtrace::privacy
