#include "tracker/analysis/gate/suppressions.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tracker/analysis/gate/pattern.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::gate {
namespace {

constexpr std::array<const char*, 8> kFields = {"id",    "holder", "owner",   "site",
                                                "stack", "rule",   "verdict", "device"};
constexpr size_t kIdDigits = 16;

template <class... Parts>
absl::Status Problem(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsHex(absl::string_view text) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isxdigit);
}

// The word before a colon, unless that is part of a C++ name or comes before a line's number.
absl::string_view LabelOf(absl::string_view line) {
  const size_t colon = line.find(':');
  if (colon == absl::string_view::npos || line.substr(colon + 1, 1) == ":") return "";
  const absl::string_view word = absl::StripTrailingAsciiWhitespace(line.substr(0, colon));
  return std::all_of(word.begin(), word.end(), absl::ascii_isalpha) ? word : "";
}

absl::StatusOr<Suppression> ParseLine(absl::string_view line, const std::string& place) {
  if (line.size() > kMaxPatternBytes)
    return Problem(place, ": the line is over ", kMaxPatternBytes, " bytes long");
  Suppression one{.place = place};
  if (const absl::string_view label = LabelOf(line); !label.empty()) {
    const auto* field = std::find(kFields.begin(), kFields.end(), absl::AsciiStrToLower(label));
    if (field == kFields.end()) {
      return Problem(place, ": '", label, "' is not a field; there are ",
                     absl::StrJoin(kFields, ", "));
    }
    one.field = static_cast<Suppression::Field>(field - kFields.begin());
    line = absl::StripAsciiWhitespace(line.substr(line.find(':') + 1));
    if (line.empty()) return Problem(place, ": nothing follows '", label, ":'");
  } else if (const absl::string_view word = line.substr(0, line.find(' '));
             word.size() >= kIdDigits * 3 / 4 && IsHex(word)) {
    one.field = Suppression::kId;
  }
  const bool is_id = one.field == Suppression::kId;
  if (is_id && (line.size() != kIdDigits || !IsHex(line))) {
    return Problem(place, ": '", line, "' is not an id, which has ", kIdDigits,
                   " hexadecimal digits; begin any comment with #");
  }
  one.pattern = is_id ? absl::AsciiStrToLower(line) : std::string(line);
  return one;
}

bool IsInFrame(const symbols::SourceFrame& frame, const std::string& pattern) {
  std::string place = frame.file.empty() ? frame.module : absl::StrCat(frame.file, ":", frame.line);
  // Or `models` would accept all that is made in a folder of that name, however far up.
  if (pattern.find('/') == std::string::npos) place.erase(0, place.rfind('/') + 1);
  return HasPattern(frame.function, pattern) || HasPattern(place, pattern);
}

bool IsInHolders(const analysis::Finding& finding, const std::string& pattern) {
  return std::any_of(finding.holders.begin(), finding.holders.end(), [&](const auto& path) {
    return HasPattern(Expression(path.steps), pattern) ||
           std::any_of(path.steps.begin(), path.steps.end(), [&](const analysis::PathStep& step) {
             return HasPattern(Spelling(step), pattern);
           });
  });
}

bool AcceptsAll(const Suppression& suppression, const analysis::Finding& finding) {
  const std::string& pattern = suppression.pattern;
  const bool is_any = suppression.field == Suppression::kAny;
  switch (suppression.field) {
    case Suppression::kId:
      return finding.id == pattern;
    case Suppression::kHolder:
      return IsInHolders(finding, pattern);
    case Suppression::kOwner:
    case Suppression::kAny:
      return (!finding.owner.empty() && HasPattern(finding.owner, pattern)) ||
             (is_any && IsInHolders(finding, pattern));
    case Suppression::kRule:
      return HasPattern(finding.rule, pattern);
    case Suppression::kVerdict:
      return HasPattern(NameOf(finding.verdict), pattern);
    case Suppression::kDevice:
      return HasPattern(format::DeviceName(finding.device), pattern);
    default:
      return false;
  }
}

bool AcceptsStack(const Suppression& suppression, const std::vector<symbols::SourceFrame>& stack) {
  const auto is_in = [&](const symbols::SourceFrame& frame) {
    return IsInFrame(frame, suppression.pattern);
  };
  if (suppression.field == Suppression::kStack) return std::ranges::any_of(stack, is_in);
  return (suppression.field == Suppression::kSite || suppression.field == Suppression::kAny) &&
         !stack.empty() && is_in(symbols::SiteAmong(stack));
}

}  // namespace

absl::StatusOr<std::vector<Suppression>> ParseSuppressions(std::string_view text,
                                                           const std::string& name) {
  if (text.size() > kMaxSuppressionsBytes)
    return Problem(name, ": a suppressions file may have 1 MiB at most");
  if (text.find('\0') != std::string_view::npos)
    return Problem(name, ": this is binary or UTF-16; save the suppressions as UTF-8 text");
  // Files that were joined have byte order marks further on, and pasted text has odd spaces.
  const std::string clean = absl::StrReplaceAll(
      {text.data(), text.size()},
      {{"\ufeff", ""}, {"\u200b", ""}, {"\u00a0", " "}, {"\t", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<Suppression> all;
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(clean, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find(" #")));
    if (line.empty() || line.front() == '#') continue;
    absl::StatusOr<Suppression> one = ParseLine(line, absl::StrCat(name, ":", number));
    if (!one.ok()) return one.status();
    all.push_back(*std::move(one));
  }
  return all;
}

absl::StatusOr<std::vector<Suppression>> ReadSuppressions(const std::string& path) {
  FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return Problem(path, ": ", std::strerror(errno));
  std::string text(kMaxSuppressionsBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) return Problem(path, ": ", std::strerror(error));
  return ParseSuppressions(text, path);
}

Acceptance Accept(const std::vector<Suppression>& suppressions, const analysis::Finding& finding) {
  Acceptance acceptance;
  std::vector<bool> is_accepted(finding.origins.size());
  for (const Suppression& suppression : suppressions) {
    // One that is no fault has no origins, and its line is still in use.
    bool matches = AcceptsAll(suppression, finding) ||
                   (finding.origins.empty() && AcceptsStack(suppression, finding.stack));
    if (matches) acceptance.share = 1;
    for (size_t i = 0; i < finding.origins.size(); ++i) {
      if (AcceptsStack(suppression, finding.origins[i].stack)) is_accepted[i] = matches = true;
    }
    if (matches) acceptance.lines.push_back(&suppression);
  }
  if (acceptance.share == 1 || acceptance.lines.empty()) return acceptance;
  double accepted = 0;
  double all = 0;
  for (size_t i = 0; i < finding.origins.size(); ++i) {
    all += static_cast<double>(finding.origins[i].bytes);
    if (is_accepted[i]) accepted += static_cast<double>(finding.origins[i].bytes);
  }
  acceptance.share = all > 0 ? accepted / all : 1;
  return acceptance;
}

}  // namespace vramtrace::gate
