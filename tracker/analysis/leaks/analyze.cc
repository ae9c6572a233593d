#include "tracker/analysis/leaks/analyze.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/growth/step_growth.h"
#include "tracker/analysis/growth/uneven.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/leaks/devices.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/analysis/leaks/stage.h"
#include "tracker/analysis/pipeline/drift.h"
#include "tracker/common/base/size.h"

namespace vramtrace::analysis {
namespace {

using format::Block;
using format::Snapshot;
using Blocks = std::vector<const Block*>;
using Growth = std::vector<std::optional<int64_t>>;  // For each leak.

// Each of these costs a few passes over the graph.
constexpr size_t kExplainedInDepth = 20;

Blocks BlocksSince(const Snapshot& snapshot, uint64_t first_id) {
  Blocks blocks;
  for (const Block& block : snapshot.blocks) {
    if (!block.is_segment && block.id >= first_id) blocks.push_back(&block);
  }
  return blocks;
}

uint64_t FirstBlockOfFolds(const Snapshot& snapshot) {
  return snapshot.folds.empty() ? 0 : snapshot.folds.front().first_block;
}

size_t EndedFolds(const Snapshot& snapshot) {
  return std::count_if(snapshot.folds.begin(), snapshot.folds.end(),
                       [](auto& fold) { return fold.end_block != 0; });
}

std::string RootOf(const Leak& leak) { return leak.key.substr(0, leak.key.find('\n')); }

// What each leak gained: its new blocks, less those of `gone` that it held in `earlier`. Such a
// block is matched by its holder, or failing that by its stack.
template <class IsNew>
Growth Gains(const std::vector<Leak>& leaks, const IsNew& is_new, Scene* earlier,
             const Blocks& gone) {
  std::vector<int64_t> gained(leaks.size());
  std::vector<bool> keeps_old(leaks.size());
  std::map<std::pair<format::Device, std::string>, size_t> by_key;
  std::map<std::pair<format::Device, uint32_t>, std::vector<size_t>> by_stack;
  for (size_t i = 0; i < leaks.size(); ++i) {
    const format::Device device = leaks[i].blocks.front().block->device;
    by_key[{device, leaks[i].key}] = i;
    by_key.try_emplace({device, RootOf(leaks[i])}, i);
    for (const Survivor& survivor : leaks[i].blocks) {
      if (!is_new(*survivor.block)) {
        keeps_old[i] = true;
        continue;
      }
      gained[i] += static_cast<int64_t>(survivor.block->size);
      std::vector<size_t>& users = by_stack[{device, survivor.block->stack}];
      if (users.empty() || users.back() != i) users.push_back(i);
    }
  }
  if (gone.empty()) return {gained.begin(), gained.end()};

  // With no graph to say whose it was, it was that of a holder which lets go of its old blocks.
  const bool has_graph = !earlier->snapshot.nodes.empty();
  const auto likelihood = [&](size_t i) {
    return std::pair(!has_graph && !keeps_old[i] && gained[i] > 0, gained[i]);
  };
  for (const Leak& old : FindLeaks(*earlier, gone, 0)) {
    for (const Survivor& survivor : old.blocks) {
      const Block& block = *survivor.block;
      auto match = by_key.find({block.device, old.key});
      if (match == by_key.end()) match = by_key.find({block.device, RootOf(old)});
      const std::vector<size_t>& users = by_stack[{block.device, block.stack}];
      if (match != by_key.end() && (has_graph || users.empty())) {
        gained[match->second] -= static_cast<int64_t>(block.size);
      } else if (!users.empty()) {
        gained[*std::max_element(users.begin(), users.end(), [&](size_t a, size_t b) {
          return likelihood(a) < likelihood(b);
        })] -= static_cast<int64_t>(block.size);
      }
    }
  }
  return {gained.begin(), gained.end()};
}

Growth GrowthSince(const Snapshot& earlier, const Snapshot& now, uint64_t first_id,
                   const std::vector<Leak>& leaks) {
  absl::flat_hash_set<uint64_t> live;
  for (const Block& block : now.blocks) live.insert(block.id);
  Blocks freed = BlocksSince(earlier, first_id);
  // A crowd's members are not listed, so none of its stack's blocks is known to be gone.
  absl::flat_hash_set<uint32_t> crowded;
  for (const Snapshot* snapshot : {&earlier, &now}) {
    for (const Block& block : snapshot->blocks) {
      if (CrowdOf(*snapshot, block) != nullptr) crowded.insert(block.stack);
    }
  }
  std::erase_if(freed, [&](const Block* block) {
    const bool is_old = block->id < FirstBlockOfFolds(earlier);
    return live.contains(block->id) || (is_old && crowded.contains(block->stack));
  });
  std::optional<Scene> scene;
  if (!freed.empty()) scene.emplace(earlier);
  const auto is_new = [&](const Block& block) { return block.id >= earlier.info.end_block; };
  return Gains(leaks, is_new, scene ? &*scene : nullptr, freed);
}

// After the last fold there is no next pass to release what that fold alone left, as the start of a
// pass may have done before `previous`. So much of its gain is no sign of growth.
int64_t BytesLeftOnce(const format::Fold& fold, const Snapshot& previous,
                      const std::vector<Survivor>& blocks, int64_t gain) {
  if (fold.ending == format::Ending::kNextModel || gain <= 0) return 0;
  int64_t early = 0;
  for (const Survivor& survivor : blocks) {
    const Block& block = *survivor.block;
    if (block.id < fold.first_block) return 0;
    if (block.id < previous.info.end_block) early += static_cast<int64_t>(block.size);
  }
  return gain == static_cast<int64_t>(BytesOf(blocks)) ? gain : std::min(gain, early);
}

// Which leaks are what Python keeps of one earlier fold, such as the best model so far. They would
// look like growth as they cease to be the loop's own. If most of the `folds` left one, they are.
std::vector<bool> KeptOfOneFold(const Snapshot& last, const std::vector<Leak>& leaks,
                                const Growth& gains, int64_t folds) {
  const format::Fold& fold = *FoundFoldOf(last);
  std::vector<bool> kept(leaks.size());
  std::set<int> sources;
  for (size_t i = 0; i < leaks.size() && fold.stack == 0; ++i) {
    const std::vector<Survivor>& blocks = leaks[i].blocks;
    kept[i] = leaks[i].verdict == Verdict::kRetained && *gains[i] > 0 &&
              std::all_of(blocks.begin(), blocks.end(), [&](const Survivor& one) {
                return one.fold == blocks.front().fold && one.block->id < fold.first_block;
              });
    if (kept[i]) sources.insert(blocks.front().fold);
  }
  return 2 * std::ssize(sources) <= folds + 1 ? kept : std::vector<bool>(leaks.size());
}

// A block may be old and yet a new leftover, if the loop's variables held it at `previous`.
// `net` gets the change on each device.
Growth GrowthOfFoundFolds(const Snapshot& previous, const Snapshot& last,
                          const std::vector<Leak>& leaks, std::map<format::Device, int64_t>& net) {
  Scene scene(previous);
  Blocks gone = LeftoversOfFoundFolds(scene);
  absl::flat_hash_set<uint64_t> before;
  absl::flat_hash_set<uint64_t> now;
  for (const Block* block : gone) {
    before.insert(block->id);
    net[block->device] -= static_cast<int64_t>(block->size);
  }
  for (const Leak& leak : leaks) {
    for (const Survivor& survivor : leak.blocks) now.insert(survivor.block->id);
  }
  std::erase_if(gone, [&](const Block* block) { return now.contains(block->id); });
  Growth growth = Gains(
      leaks, [&](const Block& block) { return !before.contains(block.id); }, &scene, gone);

  const format::Fold& fold = *FoundFoldOf(last);
  const int64_t folds = std::max<int64_t>(int64_t{fold.id} - previous.info.fold, 1);
  const std::vector<bool> kept = KeptOfOneFold(last, leaks, growth, folds);
  for (size_t i = 0; i < leaks.size(); ++i) {
    const std::vector<Survivor>& blocks = leaks[i].blocks;
    const int64_t once = kept[i] ? *growth[i] : BytesLeftOnce(fold, previous, blocks, *growth[i]);
    growth[i] = (*growth[i] - once) / folds;
    net[blocks.front().block->device] += static_cast<int64_t>(BytesOf(blocks)) - once;
  }
  for (auto& [device, bytes] : net) bytes /= folds;
  return growth;
}

uint64_t LiveOn(const format::Fold& fold, format::Device device) {
  for (const format::Usage& usage : fold.usage) {
    if (usage.device == device) return usage.live;
  }
  return 0;
}

void AddModels(Owners& owners, const std::vector<Leak>& leaks, ProcessResult& result) {
  std::map<std::tuple<format::Device, std::string, int>, BytesByRole> table;
  for (const Leak& leak : leaks) {
    for (const Survivor& survivor : leak.blocks) {
      const Ownership ownership = leak.library != nullptr ? Ownership{} : owners.Of(survivor);
      if (ownership.model.empty()) continue;
      table[{survivor.block->device, ownership.model, survivor.fold}]
           [static_cast<size_t>(ownership.role)] += survivor.block->size;
    }
  }
  for (const auto& [key, bytes] : table) {
    result.models.push_back({std::get<1>(key), std::get<0>(key), std::get<2>(key), bytes});
  }
}

ProcessResult Conclude(Scene& scene, const std::vector<Leak>& leaks, const Growth& growth) {
  const Snapshot& snapshot = scene.snapshot;
  ProcessResult result{.process = snapshot.process, .devices = SumDevices(scene)};
  std::copy_if(snapshot.folds.begin(), snapshot.folds.end(), std::back_inserter(result.folds),
               [](const format::Fold& fold) { return fold.end_block != 0; });
  NameBoundaries(scene, result.folds);
  result.steps = snapshot.info.steps;
  for (const format::Note& note : snapshot.notes) result.notes.push_back(note.text);
  for (const format::AllocatorTotals& totals : snapshot.totals) {
    for (const DeviceResult& device : result.devices) {
      if (device.device != totals.device || device.allocated == totals.allocated) continue;
      result.notes.push_back(DriftNote(device.device, device.allocated, totals.allocated));
    }
  }

  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(leaks.size());
  for (size_t i = 0; i < leaks.size(); ++i) order.emplace_back(BytesOf(leaks[i].blocks), i);
  std::stable_sort(order.begin(), order.end(), [](auto& a, auto& b) { return a.first > b.first; });
  Owners owners(scene, leaks);
  std::map<std::string, std::set<format::Device>> cards;
  for (const Leak& leak : leaks)
    cards[FindingId(leak, 0)].insert(leak.blocks.front().block->device);
  for (const auto& [bytes, i] : order) {
    Finding& finding = result.findings.emplace_back(Describe(scene, owners, leaks[i], growth[i]));
    const std::set<format::Device>& all = cards[finding.id];
    finding.id = FindingId(leaks[i], std::distance(all.begin(), all.find(finding.device)));
    if ((leaks[i].traits & rules::kEachStep) == 0) continue;
    finding.bytes_per_step = BytesPerStep(snapshot.info.steps, leaks[i].blocks);
    for (DeviceResult& device : result.devices) {
      if (device.device == finding.device)
        device.growth_per_step = device.growth_per_step.value_or(0) + *finding.bytes_per_step;
    }
  }
  AddModels(owners, leaks, result);
  return result;
}

}  // namespace

bool IsSameProcess(const format::Process& a, const format::Process& b) {
  return a.pid == b.pid && a.host == b.host && a.start_time == b.start_time;
}

ProcessResult AnalyzeFolds(const Snapshot& last, const Snapshot* previous,
                           const Witnesses& witnesses) {
  const uint64_t first_id = FirstBlockOfFolds(last);
  Stage stage(last, witnesses);
  Scene& scene = stage.scene();
  const bool is_found = FoundFoldOf(last) != nullptr;
  Blocks blocks = is_found ? LeftoversOfFoundFolds(scene) : BlocksSince(last, first_id);
  std::vector<Leak> leaks = FindLeaksOfSteps(scene, blocks, kExplainedInDepth);
  for (Leak& leak : stage.FindLeaks(blocks, kExplainedInDepth)) leaks.push_back(std::move(leak));
  if (is_found) RemarkOnLoopVariables(scene, leaks);
  const bool is_only_fold =
      last.info.fold != 0 && EndedFolds(last) == 1 && !last.folds.front().is_whole_run;
  Growth growth(leaks.size());
  std::optional<std::map<format::Device, int64_t>> net;
  if (previous != nullptr && is_found && FoundFoldOf(*previous) != nullptr) {
    growth = GrowthOfFoundFolds(*previous, last, leaks, net.emplace());
  } else if (previous != nullptr) {
    growth = GrowthSince(*previous, last, first_id, leaks);
  } else if (is_only_fold) {
    for (size_t i = 0; i < leaks.size(); ++i)
      growth[i] = leaks[i].verdict == Verdict::kLibrary ? 0 : BytesOf(leaks[i].blocks);
  }
  if (previous != nullptr) MarkDroppers(*previous, last, leaks);
  ProcessResult result = Conclude(scene, leaks, growth);
  // Found folds that have no snapshot share the growth between two that do.
  if (!net || last.info.fold == previous->info.fold + 1) AddSwings(result);

  std::vector<format::Fold> by_end = result.folds;
  std::stable_sort(by_end.begin(), by_end.end(),
                   [](auto& a, auto& b) { return a.end_time < b.end_time; });
  for (DeviceResult& device : result.devices) {
    if (net) {
      device.growth = (*net)[device.device];
    } else if (by_end.size() > 1) {
      device.growth = static_cast<int64_t>(LiveOn(by_end.back(), device.device) -
                                           LiveOn(by_end.end()[-2], device.device));
    } else if (is_only_fold) {
      device.growth = 0;
      for (const Finding& finding : result.findings) {
        if (finding.device == device.device) *device.growth += *finding.bytes_per_fold;
      }
    }
  }
  return result;
}

ProcessResult AnalyzeScope(const Snapshot& snapshot, const Scope& scope,
                           const Witnesses& witnesses) {
  Blocks blocks = BlocksSince(snapshot, 0);
  std::erase_if(blocks, [&](const Block* block) {
    return std::none_of(scope.begin(), scope.end(), [&](const BlockRange& range) {
      return block->id >= range.first && block->id < range.end;
    });
  });
  Stage stage(snapshot, witnesses);
  Scene& scene = stage.scene();
  const std::vector<Leak> leaks = stage.FindLeaks(blocks, kExplainedInDepth);
  const bool is_everything = !scope.empty() && scope.front().first == 0;
  Growth growth(leaks.size());
  for (size_t i = 0; i < leaks.size() && !is_everything; ++i)
    growth[i] = leaks[i].verdict == Verdict::kLibrary ? 0 : BytesOf(leaks[i].blocks);
  ProcessResult result = Conclude(scene, leaks, growth);
  result.is_diff = !is_everything;
  std::erase_if(result.folds, [&](const format::Fold& fold) {
    return is_everything || fold.id != snapshot.info.fold;
  });
  return result;
}

ProcessResult AnalyzeDifference(const Snapshot& before, const Snapshot& after,
                                const Witnesses& witnesses) {
  Stage stage(after, witnesses);
  Scene& scene = stage.scene();
  const bool is_same = IsSameProcess(before.process, after.process);
  Blocks blocks = BlocksSince(after, is_same ? before.info.end_block : 0);
  std::deque<Block> parts;  // Of crowds.
  if (!is_same) {
    Stacks stacks(before);
    std::map<std::pair<format::Device, std::string>, uint64_t> held;
    for (const Block* block : BlocksSince(before, 0))
      held[{block->device, stacks.SiteKey(block->stack)}] += block->size;
    for (const Block*& block : blocks) {
      uint64_t& bytes = held[{block->device, scene.stacks.SiteKey(block->stack)}];
      if (bytes >= block->size) {
        bytes -= std::exchange(block, nullptr)->size;
      } else if (CrowdOf(after, *block) != nullptr) {
        parts.emplace_back(*block).size -= std::exchange(bytes, 0);
        block = &parts.back();
      }
    }
    std::erase(blocks, nullptr);
  }
  const std::vector<Leak> leaks = stage.FindLeaks(blocks, kExplainedInDepth);
  const int64_t folds = is_same ? static_cast<int64_t>(EndedFolds(after) - EndedFolds(before)) : 0;
  Growth growth(leaks.size());
  if (folds > 0) {
    growth = GrowthSince(before, after, 0, leaks);
    for (std::optional<int64_t>& bytes : growth) *bytes /= folds;
  }
  ProcessResult result = Conclude(scene, leaks, growth);
  result.is_diff = true;
  for (DeviceResult& device : result.devices) {
    int64_t change = 0;
    for (const Block* block : BlocksSince(after, 0))
      change += block->device == device.device ? block->size : 0;
    for (const Block* block : BlocksSince(before, 0))
      change -= block->device == device.device ? block->size : 0;
    if (folds > 0) device.growth = change / folds;
  }
  return result;
}

}  // namespace vramtrace::analysis
