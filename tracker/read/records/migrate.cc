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

namespace vramtrace::format {
namespace {

// The strings below are the release's, and must not follow any change in the shim's wording.

GraphOmission OmissionOf(std::string_view gap) {
  if (gap == "the folds were too short for each to have a holder graph")
    return GraphOmission::kToSaveTime;
  if (gap == "the host had too little free memory to search for holders")
    return GraphOmission::kLowMemory;
  if (gap == "the search for holders was stopped before its end") return GraphOmission::kUnfinished;
  return GraphOmission::kNone;
}

Occasion OccasionOf(const Snapshot& snapshot) {
  const SnapshotInfo& info = snapshot.info;
  if (info.fold != 0) {
    const bool is_found = !snapshot.folds.empty() && snapshot.folds[0].kind() == FoldKind::kFound;
    return is_found ? Occasion::kFoundFold : Occasion::kMarkedFold;
  }
  if (!snapshot.ooms.empty()) return Occasion::kOom;
  if (info.name == "step " + std::to_string(info.steps.count - 1)) return Occasion::kStep;
  return info.name == "exit" ? Occasion::kExit : Occasion::kRequest;
}

}  // namespace

void Migrate(Snapshot& snapshot) {
  privacy::MaskKeys(snapshot);
  SnapshotInfo& info = snapshot.info;
  if (info.occasion != Occasion::kUnknown) return;
  info.occasion = OccasionOf(snapshot);
  info.omission = OmissionOf(info.native_gap);
  info.is_python_unsupported = info.python_gap.find("is not supported") != std::string::npos;
}

}  // namespace vramtrace::format
