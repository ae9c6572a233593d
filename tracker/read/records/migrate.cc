#include "tracker/read/records/migrate.h"

#include <algorithm>

#include "tracker/common/privacy/names.h"

namespace vramtrace::privacy {
namespace {

void MaskEdge(std::string& name) {
  const std::string_view text = name;
  const bool is_key = text.size() >= 4 && text.starts_with("['");
  if (!is_key && !text.starts_with('.')) return;
  if (!LooksLikeName(is_key ? text.substr(2, text.size() - 4) : text.substr(1))) name = "[*]";
}

}  // namespace

std::string MaskDottedName(std::string_view name) {
  std::string masked;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find('.', at), name.size());
    masked += (at > 0 ? "." : "") + NameOrStar(name.substr(at, end - at));
    at = end + 1;
  }
  return masked;
}

void MaskKeys(format::Snapshot& snapshot) {
  for (format::Edge& edge : snapshot.edges) MaskEdge(edge.name);
  for (format::Owner& owner : snapshot.owners) owner.name = MaskDottedName(owner.name);
  for (format::Stack& stack : snapshot.stacks) stack.layer = MaskDottedName(stack.layer);
}

}  // namespace vramtrace::privacy
