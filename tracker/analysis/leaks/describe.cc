#include "tracker/analysis/leaks/describe.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/leaks/devices.h"
#include "tracker/common/base/size.h"

namespace vramtrace::analysis {
namespace {

using format::Role;

constexpr size_t kMostListed = 8;
constexpr uint64_t kLeastPinned = 32 << 20;
constexpr std::array<const char*, kRoleCount> kPlurals = {
    "other tensors", "weights", "gradients", "buffers", "optimizer state", "activations", "inputs"};

// FNV-1a, which is the same on every machine and in every release.
std::string StableId(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

template <class T>
void KeepLargest(std::vector<T>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const T& a, const T& b) { return a.bytes > b.bytes; });
  items.resize(std::min(items.size(), kMostListed));
}

std::string What(const Leak& leak, const Finding& finding, const BytesByRole& roles) {
  if (leak.library != nullptr) return std::string(leak.library->name);
  std::vector<std::string> parts;
  for (size_t role = 1; role < kRoleCount; ++role) {
    if (roles[role] > finding.bytes / 20) parts.emplace_back(kPlurals[role]);
  }
  const std::string of = finding.owner.empty() ? "" : " of " + finding.owner;
  if (parts.empty()) {
    const bool is_tensor = leak.blocks.front().block->kind == format::BlockKind::kTensor;
    return absl::StrCat(finding.blocks, is_tensor ? " tensor" : " allocation",
                        finding.blocks > 1 ? "s" : "", of);
  }
  const std::string last = parts.back();
  parts.pop_back();
  return absl::StrCat(absl::StrJoin(parts, ", "), parts.empty() ? "" : " and ", last, of,
                      roles[0] > finding.bytes / 20 ? ", and other tensors" : "");
}

// The container or the field at the cut, as the user would write it.
std::string HolderAtCut(const Path& path) {
  if (path.steps.empty()) return "its holder";
  size_t end = path.cut.value_or(0) + 1;
  const auto is_item = [&](size_t i) {
    return path.steps[i].text.starts_with('[') || path.steps[i].text == "(key)";
  };
  if (end > 1 && is_item(end - 1)) --end;
  size_t start = end - 1;
  while (start > 0 && is_item(start)) --start;
  std::string text;
  for (size_t i = start; i < end; ++i) text += path.steps[i].text;
  return "`" + (text.starts_with("__main__.") ? text.substr(9) : text) + "`";
}

void Advise(const Leak& leak, uint32_t traits, Finding& finding) {
  const bool is_growing = finding.bytes_per_fold.value_or(0) > 0 && finding.folds.size() > 1 &&
                          (traits & rules::kDropsOldest) == 0;
  if (leak.library != nullptr) {
    const bool has_other_fix = is_growing && !leak.library->fix_if_growing.empty();
    finding.rule = has_other_fix ? "library-per-fold" : "library";
    finding.fix = has_other_fix ? leak.library->fix_if_growing : leak.library->fix;
    return;
  }
  rules::Leak facts{leak.verdict, traits | (is_growing ? rules::kGrowing : rules::kNoTraits)};
  if (!leak.holders.empty()) {
    const Path& path = leak.holders.front();
    facts.holder = HolderAtCut(path);
    // A cycle has no first step, so what follows its last is spelled out too.
    for (int lap = 0; lap < (path.kind == Path::kCycle ? 2 : 1); ++lap) {
      for (const Step& step : path.steps) absl::StrAppend(&facts.path, step.text, " ");
    }
  }
  rules::Fix fix = rules::FindFix(facts);
  finding.rule = fix.rule;
  finding.fix = std::move(fix.text);
}

// Works out what the cut gives back, and returns the traits that this shows.
uint32_t WeighCut(const Scene& scene, const Leak& leak, Finding& finding) {
  uint64_t freed = 0;
  for (const Survivor& survivor : leak.blocks) {
    if (!leak.after_cut[survivor.node]) freed += survivor.block->size;
  }
  finding.bytes_freed_by_cut = freed;
  uint32_t traits = freed > finding.bytes / 2 ? rules::kCutSuffices : rules::kNoTraits;
  const uint64_t returned = ReturnedByCut(scene, leak);
  if (returned < freed + std::max(kLeastPinned, freed)) return traits;
  bool is_pool = false;
  for (NodeId id = 0; id < leak.after_cut.size(); ++id) {
    is_pool |= scene.graph.node(id).kind == format::NodeKind::kPool && !leak.after_cut[id];
  }
  finding.remarks.push_back(
      absl::StrCat("It pins ", is_pool ? "CUDA graphs' private pools" : "larger segments",
                   ": once it is gone, empty_cache() can return ", FormatSize(returned), " more."));
  return traits | (is_pool ? rules::kGraphPool : rules::kPinsSegment);
}

bool IsCopyOfWeights(const std::vector<Frame>& stack) {
  return std::any_of(stack.begin(), stack.end(), [](const Frame& frame) {
    return frame.is_user && (absl::StrContains(frame.source, "state_dict") ||
                             absl::StrContains(frame.source, "parameters()"));
  });
}

}  // namespace

const char* PluralOf(Role role) { return kPlurals[static_cast<size_t>(role) % kRoleCount]; }

std::string FindingId(const Leak& leak, int nth_card) {
  const format::Device device = leak.blocks.front().block->device;
  return FindingId(leak.verdict, device >= 0 ? nth_card : device, leak.key);
}

std::string FindingId(Verdict verdict, format::Device device, const std::string& key) {
  return StableId(
      absl::StrCat(std::string(NameOf(verdict)), "|", format::DeviceName(device), "|", key));
}

Finding Describe(Scene& scene, Owners& owners, const Leak& leak, std::optional<int64_t> growth) {
  const format::Block& first = *leak.blocks.front().block;
  Finding finding{.id = FindingId(leak, 0),
                  .verdict = leak.verdict,
                  .confidence = leak.confidence,
                  .device = first.device,
                  .bytes = BytesOf(leak.blocks),
                  .blocks = CountOf(scene.snapshot, leak.blocks),
                  .bytes_per_fold = growth,
                  .holders = leak.holders,

                  .remarks = leak.remarks};

  struct Origin {
    uint64_t bytes = 0;
    bool has_weights = false;
    const format::Block* example = nullptr;
  };
  std::map<std::string, Origin> origins;
  std::map<std::string, uint64_t> models;
  std::set<int> folds;
  BytesByRole roles = {};
  uint64_t viewed = 0;
  uint64_t behind_views = 0;
  for (const Survivor& survivor : leak.blocks) {
    const format::Block& block = *survivor.block;
    const Ownership ownership = leak.library != nullptr ? Ownership{} : owners.Of(survivor);
    finding.block_ids.push_back(block.id);
    roles[static_cast<size_t>(ownership.role)] += block.size;
    if (!ownership.model.empty()) models[ownership.model] += block.size;
    if (survivor.fold >= 0) folds.insert(survivor.fold);
    if (ownership.viewed_bytes != 0 && ownership.viewed_bytes <= block.size / 4 &&
        block.size > 4096) {
      viewed += ownership.viewed_bytes;
      behind_views += block.size;
    }
    const char* dot = ownership.model.empty() || ownership.name.empty() ? "" : ".";
    finding.items.push_back({block.size, ownership.model + dot + ownership.name, ownership.role,
                             ownership.shape, survivor.fold});
    Origin& origin = origins[scene.stacks.SiteKey(block.stack)];
    origin.bytes += block.size;
    origin.has_weights |= ownership.role == Role::kWeight;
    if (origin.example == nullptr ||
        std::tie(block.size, block.id) > std::tie(origin.example->size, origin.example->id))
      origin.example = &block;
  }
  KeepLargest(finding.items);
  finding.folds.assign(folds.begin(), folds.end());
  const auto by_value = [](const auto& a, const auto& b) { return a.second < b.second; };
  if (!models.empty())
    finding.owner = std::max_element(models.begin(), models.end(), by_value)->first;
  finding.what = What(leak, finding, roles);

  // Gradients and optimizer state only follow from weights, so the line that made those comes
  // first.
  const auto bytes_of = [&](Role role) { return roles[static_cast<size_t>(role)]; };
  const bool is_model = bytes_of(Role::kWeight) > finding.bytes / 8;
  const Origin* main = &origins.begin()->second;
  for (const auto& [key, origin] : origins) {
    finding.sites.push_back({scene.stacks.SiteOf(origin.example->stack), origin.bytes});
    if (std::tuple(origin.example->stack != 0, is_model && origin.has_weights, origin.bytes) >
        std::tuple(main->example->stack != 0, is_model && main->has_weights, main->bytes))
      main = &origin;
  }
  KeepLargest(finding.sites);
  finding.stack = scene.stacks.FramesOf(main->example->stack);

  uint32_t traits = leak.traits;
  if (is_model || IsCopyOfWeights(finding.stack)) traits |= rules::kWeights;
  if (bytes_of(Role::kActivation) + bytes_of(Role::kInput) > finding.bytes / 10)
    traits |= rules::kActivations;
  if (first.kind != format::BlockKind::kTensor && finding.items.front().shape.empty())
    traits |= rules::kFromDriver;
  if (behind_views > finding.bytes / 2) {
    traits |= rules::kSmallView;
    finding.remarks.push_back(absl::StrCat("Views of ", FormatSize(viewed), " keep ",
                                           FormatSize(behind_views), " of storage."));
  }
  if (!leak.after_cut.empty()) traits |= WeighCut(scene, leak, finding);
  Advise(leak, traits, finding);
  return finding;
}

}  // namespace vramtrace::analysis
