#include "tracker/read/records/reference.h"

#include <algorithm>

namespace vramtrace::format {
namespace {

Reference Subscript(std::string_view inside) {
  if (inside == "*") return {Reference::kItem};
  if (inside.size() > 2 && inside.front() == '\'')
    return {Reference::kKey, std::string(inside.substr(1, inside.size() - 2))};
  return {Reference::kIndex, std::string(inside)};
}

Reference Described(std::string_view words) {
  constexpr std::string_view kHandler = "the handler of ";
  if (words == "key") return {Reference::kDictKey};
  if (words == "closure") return {Reference::kCell};
  if (words == "default argument") return {Reference::kDefaultArgument};
  if (words == "captured") return {Reference::kCapture};
  if (words == "cache") return {Reference::kCache};
  if (words.starts_with(kHandler))
    return {Reference::kSignalHandler, std::string(words.substr(kHandler.size()))};
  return {Reference::kOther, std::string(words)};
}

// `part` is one reference, and is not empty.
Reference DecodePart(std::string_view part, Reference::Kind member) {
  const std::string_view inside = part.substr(1, std::max<size_t>(part.size(), 2) - 2);
  if (part.front() == '.') return {member, std::string(part.substr(1))};
  if (part.front() == '[' && part.back() == ']') return Subscript(inside);
  if (part.front() == '(' && part.back() == ')') return Described(inside);
  return {Reference::kLocal, std::string(part)};
}

// A C++ name may have any character within its template arguments and parentheses.
size_t EndOfFirstPart(std::string_view name) {
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const std::string_view rest = name.substr(at);
    if (at > 0 && depth == 0 &&
        (rest[0] == '.' || rest[0] == '[' || rest.starts_with(" (key)") ||
         rest.starts_with(" (captured)")))
      return at;
    if (rest[0] == '<' || rest[0] == '(') ++depth;
    if (rest[0] == '>' || rest[0] == ')') depth = std::max(depth - 1, 0);
  }
  return name.size();
}

}  // namespace

std::optional<Reference> DecodePythonEdge(std::string_view name) {
  if (name.empty()) return std::nullopt;
  return DecodePart(name, Reference::kAttribute);
}

std::vector<Reference> DecodeNativeEdge(std::string_view name) {
  std::vector<Reference> references;
  while (!name.empty()) {
    if (name.starts_with(" (")) name.remove_prefix(1);
    const size_t end = EndOfFirstPart(name);
    references.push_back(DecodePart(name.substr(0, end), Reference::kField));
    name.remove_prefix(end);
  }
  return references;
}

}  // namespace vramtrace::format
