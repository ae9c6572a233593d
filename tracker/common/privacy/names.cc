// A name is a few words and small numbers, joined by separators. Each test below refuses one kind
// of data that has that form too.
#include "tracker/common/privacy/names.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "tracker/common/privacy/ascii.h"
#include "tracker/common/privacy/letter_pairs.h"

namespace vramtrace::privacy {
namespace {

using std::string_view;

constexpr string_view kSeparators = "_.-/: @=+,#%$|()[]<>";

// Stands for a letter of another script.
constexpr char kOtherLetter = '\x80';

// Removes the first character. Returns 0 if it is not UTF-8.
uint32_t TakeCodePoint(string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t size = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (size == 0 || size > text.size() || lead > 0xf4) return 0;
  uint32_t point = size == 1 ? lead : lead & (0x7f >> size);
  for (const char c : text.substr(1, size - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    point = point << 6 | (c & 0x3f);
  }
  text.remove_prefix(size);
  return size > 1 && point < 0x80 ? 0 : point;
}

// The text with one byte for each character, or nothing if it has a character that names lack, or
// is a sentence in a script that has no spaces.
std::optional<std::string> OutlineOf(string_view text) {
  // An ideograph or a hiragana says as much as three letters do.
  constexpr size_t kMostUnspacedLetters = 24;
  std::string outline;
  size_t unspaced = 0;
  while (!text.empty()) {
    const uint32_t point = TakeCodePoint(text);
    const auto in = [&](uint32_t first, uint32_t last) { return point >= first && point <= last; };
    if (point < 0x80) {
      outline += static_cast<char>(point);
      if (!IsAlphanumeric(outline.back()) && !IsAnyOf(outline.back(), kSeparators)) return {};
    } else if (in(0x660, 0x669) || in(0x6f0, 0x6f9) || in(0x966, 0x96f) || in(0xff10, 0xff19)) {
      outline += '0';  // Arabic, Persian, Devanagari and full-width digits.
    } else if (in(0x80, 0xa1) || point == 0xbf || in(0x2000, 0x200b) || in(0x200e, 0x206f) ||
               in(0x2600, 0x27bf) || in(0x3000, 0x3004) || in(0x3008, 0x303f) ||
               in(0xd800, 0xf8ff) || in(0xfe00, 0xff20) || in(0x1f000, 0x1ffff)) {
      return {};  // Controls, punctuation and emoji.
    } else {
      outline += kOtherLetter;
      if (in(0x3040, 0x309f) || in(0x3400, 0x9fff) || point >= 0x20000) unspaced += 3;
      if (in(0xe00, 0x109f) || in(0x1780, 0x17ff) || in(0x30a0, 0x30ff)) unspaced += 1;
    }
  }
  if (unspaced > kMostUnspacedLetters) return {};
  return outline;
}

bool IsAnyLetter(char c) { return IsLetter(c) || c == kOtherLetter; }
bool IsHex(char c) { return IsDigit(c) || (Lower(c) >= 'a' && Lower(c) <= 'f'); }

// Whether any longest run of characters that are `in_run` passes the test, given its bounds.
template <class InRun, class Test>
bool AnyRun(string_view text, const InRun& in_run, const Test& test) {
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = EndOfRun(text, at, in_run);
    if (end > at && test(text.substr(at, end - at), at)) return true;
    at = end;
  }
  return false;
}

// An e-mail address, a URL, a host, or an IPv6 or MAC address.
bool IsAddress(string_view text) {
  static constexpr string_view kDomains[] = {"com", "org", "edu", "gov", "io",  "ai",
                                             "uk",  "de",  "cn",  "ru",  "lan", "internal"};
  // "recall@10" and "mAP@0.5:0.95" are metrics.
  if (const size_t at = text.find('@'); at != text.npos) {
    const string_view cutoff = text.substr(at + 1);
    if (cutoff != "k" && cutoff != "K" && std::ranges::any_of(cutoff, IsAnyLetter)) return true;
  }
  const string_view host = text.substr(0, text.find_first_of("/:"));
  if (const size_t dot = host.rfind('.'); dot != host.npos) {
    const string_view domain = host.substr(dot + 1);
    if (host.starts_with("www.") || IsListed(domain, kDomains)) return true;
    if (domain == "net" && host.size() < text.size()) return true;  // "model.net" is a layer.
  }
  const auto is_colon = [](char c) { return c == ':' || c == '-'; };
  return AnyRun(
      text, [&](char c) { return IsHex(c) || is_colon(c); },
      [&](string_view run, size_t) {
        return std::ranges::count_if(run, is_colon) >= 5 ||
               (run.size() == text.size() && std::ranges::count(run, ':') >= 2);
      });
}

bool IsPath(string_view text) {
  static constexpr string_view kExtensions[] = {
      "bin",  "bmp",  "ckpt",        "csv",     "dcm", "doc",  "docx",  "flac", "gif",
      "gz",   "h5",   "html",        "jpeg",    "jpg", "json", "jsonl", "mp3",  "mp4",
      "nii",  "npy",  "npz",         "parquet", "pdf", "pem",  "pkl",   "png",  "pt",
      "pth",  "py",   "safetensors", "tar",     "tif", "tiff", "tsv",   "txt",  "wav",
      "webp", "xlsx", "xml",         "yaml",    "yml", "zip"};
  constexpr int kMostSlashes = 2;  // As in "params/dense/kernel".
  const size_t dot = text.rfind('.');
  return text.starts_with('/') || text.starts_with("home/") || text.starts_with("Users/") ||
         text.find("./") != text.npos || text.find(":/") != text.npos ||
         text.find(" /") != text.npos || std::ranges::count(text, '/') > kMostSlashes ||
         (dot != text.npos && dot > 0 && IsListed(text.substr(dot + 1), kExtensions));
}

// A phone, card or account number, in one piece or in groups, or an IPv4 address.
bool HasLongNumber(string_view text) {
  constexpr size_t kMostDigits = 6;          // As for integer keys.
  constexpr size_t kMostDigitsInGroups = 8;  // As in "mlp_1024_4096".
  if (AnyRun(text, IsDigit, [](string_view run, size_t) { return run.size() > kMostDigits; }))
    return true;
  const bool is_bare = std::ranges::none_of(text, IsAnyLetter) && !text.starts_with("0.");
  const auto is_long = [&](string_view run, size_t) {
    const size_t digits = std::ranges::count_if(run, IsDigit);
    return digits > (is_bare ? kMostDigits : kMostDigitsInGroups);
  };
  // The dots at the ends tell "blocks.0.1.2.3.weight" from an address.
  const auto is_ipv4 = [](string_view run, size_t) {
    return std::ranges::count(run, '.') == 3 && IsDigit(run.front()) && IsDigit(run.back());
  };
  return AnyRun(
             text, [](char c) { return IsDigit(c) || IsAnyOf(c, "_.-/ ()"); }, is_long) ||
         AnyRun(
             text, [](char c) { return IsDigit(c) || c == '.'; }, is_ipv4);
}

bool IsSentence(string_view text) {
  static constexpr string_view kFunctionWords[] = {
      "am",  "are", "can",  "did", "do",  "has",  "have",   "he",  "her", "his",
      "how", "i",   "is",   "me",  "my",  "our",  "please", "she", "the", "they",
      "was", "we",  "what", "who", "why", "will", "you",    "your"};
  constexpr int kMostWords = 3;  // As in "mean squared error". Numbers do not count.
  if (text.find(' ') == text.npos) return false;
  int words = 0;
  return text.ends_with('.') || AnyRun(
                                    text, [](char c) { return c != ' '; },
                                    [&](string_view word, size_t) {
                                      words += std::ranges::any_of(word, IsAnyLetter);
                                      return words > kMostWords || IsListed(word, kFunctionWords);
                                    });
}

// The usual services' tokens, however much the rest looks like words.
bool HasTokenPrefix(string_view text) {
  static constexpr string_view kPrefixes[] = {
      "AIza", "AKIA",        "ASIA",   "eyJ", "gho_",     "ghp_",     "ghr_",  "ghs_",
      "ghu_", "github_pat_", "glpat-", "sk-", "sk_live_", "sk_test_", "xoxb-", "xoxp-"};
  constexpr size_t kShortestToken = 16;
  return AnyRun(text, IsAlphanumeric, [&](string_view, size_t at) {
    const string_view rest = text.substr(at);
    // "hf_device_map" is a name.
    if (rest.starts_with("hf_")) return EndOfRun(rest, 3, IsAlphanumeric) >= 3 + kShortestToken;
    return rest.size() >= kShortestToken &&
           std::ranges::any_of(kPrefixes, [&](string_view p) { return rest.starts_with(p); });
  });
}

// A hash or a UUID. Its letters are too few, and too common, for IsRandom to tell.
bool HasHexNumber(string_view text) {
  constexpr size_t kShortestHash = 8;
  constexpr size_t kLongestHexWord = 11;
  return AnyRun(text, IsAlphanumeric, [](string_view run, size_t) {
    if (run.starts_with("0x")) run.remove_prefix(2);
    return run.size() >= kShortestHash && std::ranges::all_of(run, IsHex) &&
           (run.size() > kLongestHexWord || std::ranges::any_of(run, IsDigit));
  });
}

// The evidence, in bits, that the character at `at` was drawn at random.
int BitsOfCharacter(string_view text, size_t at) {
  constexpr int kSeparator = -3;
  constexpr int kNewWord = 3;  // A change of case, or between letters and digits.
  const char c = text[at];
  const char before = at > 0 ? text[at - 1] : ' ';
  if (!IsAlphanumeric(c)) return kSeparator;
  if (!IsAlphanumeric(before)) return 0;
  if (IsDigit(c) && IsDigit(before)) return 1;
  if (IsDigit(c) || IsDigit(before) || (IsLower(before) && IsUpper(c))) return kNewWord;
  const bool ends_acronym =
      IsUpper(before) && IsUpper(c) && at + 1 < text.size() && IsLower(text[at + 1]);
  return ends_acronym ? kNewWord : BitsOfPair(Lower(before), Lower(c));
}

// A likelihood-ratio test on the least word-like stretch, so that no prefix can hide a token.
bool IsRandom(string_view text) {
  constexpr int kMostBits = 20;  // docs/privacy.md has the rates of error at this threshold.
  constexpr size_t kLongestWord = 28;
  constexpr size_t kShortestToken = 10;  // Below it, "x1y1x2y2" is likelier than a token.
  if (text.size() < kShortestToken) return false;
  int bits = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    bits = std::max(0, bits + BitsOfCharacter(text, at));
    if (bits > kMostBits) return true;
  }
  const auto is_long = [](string_view run, size_t) { return run.size() > kLongestWord; };
  return AnyRun(
             text, [](char c) { return IsLower(c) || IsDigit(c); }, is_long) ||
         AnyRun(
             text, [](char c) { return IsUpper(c) || IsDigit(c); }, is_long);
}

// Where the value begins in "password=x", "token: x" or "the secret is x", or npos.
size_t FindCredential(string_view text) {
  size_t value = text.npos;
  AnyRun(text, IsInIdentifier, [&](string_view name, size_t at) {
    at = EndOfRun(text, at + name.size(), [](char c) { return IsAnyOf(c, " \"']"); });
    const string_view rest = text.substr(at);
    const bool is_sign =
        rest.starts_with('=') || (rest.starts_with(':') && !rest.starts_with("::"));
    const size_t size = is_sign ? 1 : rest.starts_with("is ") ? 2 : 0;
    if (size == 0 || !NamesCredential(name)) return false;
    at = EndOfRun(text, at + size, [](char c) { return c == ' '; });
    if (at < text.size()) value = at;
    return true;
  });
  return value;
}

// A word of prose ends at a space, a bracket or an operator, but a number may have spaces in it,
// and a URL anything else.
size_t EndOfWord(string_view text, size_t begin) {
  size_t at = begin;
  for (; at < text.size(); ++at) {
    if (text.substr(at).starts_with("://")) return std::min(text.find(' ', at), text.size());
    const bool is_in_number = text[at] == ' ' && at > begin && IsDigit(text[at - 1]) &&
                              at + 1 < text.size() && IsDigit(text[at + 1]);
    if (!is_in_number && IsAnyOf(text[at], " \t\r()[]{}<>,;\"'`=*|!?#&^")) break;
  }
  return at;
}

}  // namespace

bool LooksLikeName(string_view text) {
  if (text.empty() || text.size() > kLongestName) return false;
  const std::optional<std::string> outline = OutlineOf(text);
  if (!outline) return false;
  text = *outline;
  return !IsAddress(text) && !IsPath(text) && !HasLongNumber(text) && !IsSentence(text) &&
         !HasTokenPrefix(text) && !HasHexNumber(text) && !IsRandom(text) &&
         FindCredential(text) == text.npos;
}

bool NamesCredential(string_view name) {
  static constexpr string_view kAnywhere[] = {"credential", "credentials", "passphrase", "passwd",
                                              "password",   "passwords",   "secret",     "secrets"};
  // "token_ids" and "key_padding_mask" are not credentials.
  static constexpr string_view kAtEnd[] = {"apikey", "auth", "authorization", "authtoken",
                                           "cookie", "key",  "login",         "pass",
                                           "pw",     "pwd",  "token"};
  string_view word;
  for (size_t at = 0; at < name.size();) {
    size_t end = EndOfRun(name, at, IsUpper);
    if (end > at + 1 && end < name.size() && IsLower(name[end])) {
      --end;  // "APIKey".
    } else {
      end = EndOfRun(name, end, IsLower);
    }
    if (end > at) word = name.substr(at, end - at);
    if (IsListed(word, kAnywhere)) return true;
    at = std::max(end, at + 1);
  }
  return IsListed(word, kAtEnd);
}

std::string NameOrStar(string_view key) { return std::string(LooksLikeName(key) ? key : "*"); }

std::string MaskWords(string_view text) {
  const size_t credential = FindCredential(text);
  text = text.substr(0, credential);
  std::string masked;
  for (size_t at = 0; at < text.size();) {
    const string_view word = text.substr(at, std::max(EndOfWord(text, at) - at, size_t{1}));
    at += word.size();
    // In a script with no spaces a whole remark is one word, so only its ASCII is judged.
    std::string core(word.substr(0, word.find_last_not_of(".:") + 1));
    std::erase_if(core, [](char c) { return !IsAscii(c) || c == '~'; });
    masked += std::ranges::none_of(core, IsAlphanumeric) || LooksLikeName(core) ? word : kMask;
  }
  if (credential != text.npos) masked += kMask;
  return masked;
}

}  // namespace vramtrace::privacy
