#include "tracker/analysis/sites/analyze.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/result/finding_id.h"
#include "tracker/analysis/sites/findings.h"
#include "tracker/analysis/sites/timeline.h"
#include "tracker/common/format/pages.h"
#include "tracker/read/torch_snapshot/read.h"

namespace vramtrace::analysis {
namespace {

void Say(std::string text, ProcessResult& result) {
  result.notes.emplace_back(note::Message{std::move(text)});
}

constexpr size_t kMostFindings = 400;  // Over all devices.

constexpr char kWhatIsMissing[] =
    "PyTorch's snapshot says where memory was allocated, not what holds it, so nothing has a "
    "verdict. `vramtrace run -- COMMAND` would add what is retained, garbage or leaked, the "
    "reference to cut, growth by fold, models' names, and memory outside PyTorch's allocator.";

// What empty_cache() could unmap of the free stretch from `begin` to `end` of a segment.
uint64_t Releasable(const torch_snapshot::Segment& segment, uint64_t begin, uint64_t end) {
  if (begin == 0 && end == segment.size) return end;
  if (segment.page == 0 || segment.page > segment.size) return 0;
  const uint64_t first = format::RoundUp(begin, segment.page);
  return std::max(end / segment.page * segment.page, first) - first;
}

// Calls `visit` with the offsets of each stretch that has no block for which `is_taken`.
template <class IsTaken, class Visit>
void ForEachGap(const torch_snapshot::Segment& segment, const IsTaken& is_taken,
                const Visit& visit) {
  uint64_t begin = 0;
  for (const torch_snapshot::Block& block : segment.blocks) {
    if (!is_taken(block)) continue;
    const uint64_t offset = std::min(block.address - segment.address, segment.size);
    if (offset > begin) visit(begin, offset);
    begin = std::max(begin, std::min(offset + block.size, segment.size));
  }
  if (begin < segment.size) visit(begin, segment.size);
}

// Returns the free bytes that its blocks keep from being returned.
uint64_t AddSegment(const torch_snapshot::Segment& segment, DeviceResult& totals,
                    ImportedDevice& device) {
  ++device.segments;
  device.is_expandable |= segment.page != 0;
  totals.reserved += segment.size;
  uint64_t free = segment.size;
  for (const torch_snapshot::Block& block : segment.blocks) {
    if (block.state != torch_snapshot::State::kFree) free -= block.size;
    if (block.state == torch_snapshot::State::kPendingFree) device.pending_free += block.size;
    if (block.state != torch_snapshot::State::kAllocated) continue;
    ++device.blocks;
    device.requested += block.requested;
    totals.allocated += block.size;
  }
  // empty_cache() waits for the streams, so the blocks that are pending go too.
  uint64_t returned = 0;
  ForEachGap(
      segment,
      [](const torch_snapshot::Block& block) {
        return block.state == torch_snapshot::State::kAllocated;
      },
      [&](uint64_t begin, uint64_t end) { returned += Releasable(segment, begin, end); });
  if (segment.pool != 0) {
    device.private_pools += free;
    if (returned != 0) totals.by_empty_cache.reset();  // It goes only if the pool's owner has.
    return 0;
  }
  if (totals.by_empty_cache) *totals.by_empty_cache += returned;
  uint64_t cache = 0;
  ForEachGap(
      segment,
      [](const torch_snapshot::Block& block) {
        return block.state != torch_snapshot::State::kFree;
      },
      [&](uint64_t begin, uint64_t end) {
        cache += Releasable(segment, begin, end);
        device.largest_free = std::max(device.largest_free, end - begin);
      });
  cache = std::min(cache, free);
  device.cache += cache;
  device.fragmentation += free - cache;
  return free - cache;
}

// A snapshot with all that is worked out from it.
struct Study {
  explicit Study(const torch_snapshot::Snapshot& of)
      : snapshot(of), history(torch_snapshot::Reconstruct(of)), sites(of.stacks) {
    for (const torch_snapshot::Life& life : history.lives) {
      if (life.is_live && !life.is_segment) live[life.device].push_back(&life);
    }
  }

  void Sum(const torch_snapshot::Device& device, DeviceResult& totals, ImportedDevice& more) {
    absl::flat_hash_map<uint64_t, const torch_snapshot::Life*> by_address;
    for (const torch_snapshot::Life* life : live[device.id]) by_address[life->address] = life;
    std::vector<std::pair<const torch_snapshot::Life*, uint64_t>> pinned;
    for (const torch_snapshot::Segment& segment : device.segments) {
      const uint64_t kept = AddSegment(segment, totals, more);
      const torch_snapshot::Life* oldest = nullptr;
      for (const torch_snapshot::Block& block : segment.blocks) {
        const torch_snapshot::Life* life = block.state == torch_snapshot::State::kAllocated
                                               ? by_address.at(block.address)
                                               : nullptr;
        if (oldest == nullptr || (life != nullptr && life->id < oldest->id)) oldest = life;
      }
      if (kept != 0 && oldest != nullptr) pinned.emplace_back(oldest, kept);
    }
    more.pins = sites.Pins(pinned);
    // With history of the state alone, PyTorch still keeps one event, which shows no peak.
    if (device.events.size() > 1) more.timeline = TimelineOf(history, device, sites);
    if (!snapshot.has_all_segments || device.id < 0 || device.is_profiled)
      totals.by_empty_cache.reset();
  }

  void AddNotes(const std::string& prefix, ProcessResult& result) const {
    for (const std::string& note : snapshot.notes) Say(prefix + note, result);
    result.is_complete &= !snapshot.is_cut;
  }

  const torch_snapshot::Snapshot& snapshot;
  torch_snapshot::History history;
  Sites sites;
  std::map<format::Device, std::vector<const torch_snapshot::Life*>> live;
};

// In the order of `after`, and then those that only `before` has, which are empty.
std::vector<const torch_snapshot::Device*> DevicesOf(
    const torch_snapshot::Snapshot* before, const torch_snapshot::Snapshot& after,
    std::map<format::Device, torch_snapshot::Device>& emptied) {
  std::vector<const torch_snapshot::Device*> devices;
  for (size_t i = 0; before != nullptr && i < before->devices.size(); ++i)
    emptied[before->devices[i].id].id = before->devices[i].id;
  for (const torch_snapshot::Device& device : after.devices) {
    emptied.erase(device.id);
    devices.push_back(&device);
  }
  for (const auto& [id, device] : emptied) devices.push_back(&device);
  return devices;
}

ImportedChange ChangeSince(Study& before, format::Device id, std::vector<SiteGroup>& groups) {
  ImportedChange change{.released = KeepGains(before.sites.Group(before.live[id]), groups)};
  for (const torch_snapshot::Life& life : before.history.lives) {
    if (life.is_live && life.device == id)
      (life.is_segment ? change.reserved_before : change.allocated_before) += life.size;
  }
  return change;
}

ProcessResult ResultOfSites(Study* before, Study& after) {
  ProcessResult result{.is_diff = before != nullptr};
  result.process.program = after.snapshot.path;
  Imported imported{after.history.has_clock, after.snapshot.allocator_settings};
  std::map<format::Device, torch_snapshot::Device> emptied;
  const std::vector<const torch_snapshot::Device*> devices =
      DevicesOf(before != nullptr ? &before->snapshot : nullptr, after.snapshot, emptied);
  std::map<std::string, int> cards;  // How many so far have each site.
  for (const torch_snapshot::Device* device : devices) {
    DeviceResult totals{.device = device->id, .by_empty_cache = 0};
    ImportedDevice more{.device = device->id};
    after.Sum(*device, totals, more);
    std::vector<SiteGroup> groups = after.sites.Group(after.live[device->id]);
    if (before != nullptr) more.change = ChangeSince(*before, device->id, groups);
    const size_t most = std::max<size_t>(kMostFindings / devices.size(), 1);
    for (Finding& finding : DescribeSites(groups, most, after.sites, more)) {
      const format::Device nth = device->id >= 0 ? cards[finding.id]++ : device->id;
      finding.id = FindingId(finding.verdict, device->id, nth, finding.id);
      result.findings.push_back(std::move(finding));
    }
    result.devices.push_back(totals);
    imported.devices.push_back(std::move(more));
  }
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [](auto& a, auto& b) { return a.bytes > b.bytes; });
  if (before == nullptr) {
    result.ooms = ExplainOoms(after.history, after.sites);
    result.oom_count = after.history.ooms.size();
    after.AddNotes("", result);
    for (const std::string& note : after.history.notes) Say(note, result);
    if (after.snapshot.has_overflowed)
      Say("The trace outgrew max_entries, so an earlier peak may be missing.", result);
  } else {
    for (const Study* study : {before, &after})
      study->AddNotes(study->snapshot.path + ": ", result);
    const auto end_of = [](const torch_snapshot::History& history) {
      return history.start_time + history.end_time;
    };
    if (after.history.has_clock && !after.snapshot.is_cut &&
        end_of(before->history) > end_of(after.history))
      Say(absl::StrCat(before->snapshot.path, " is the later of the two."), result);
  }
  Say(kWhatIsMissing, result);
  result.imported = std::make_shared<Imported>(std::move(imported));
  return result;
}

}  // namespace

ProcessResult AnalyzeTorchSnapshot(const torch_snapshot::Snapshot& snapshot) {
  Study study(snapshot);
  return ResultOfSites(nullptr, study);
}

ProcessResult CompareTorchSnapshots(const torch_snapshot::Snapshot& before,
                                    const torch_snapshot::Snapshot& after) {
  Study earlier(before);
  Study later(after);
  return ResultOfSites(&earlier, later);
}

absl::StatusOr<Result> ReportTorchFile(const std::string& path) {
  const absl::StatusOr<torch_snapshot::Snapshot> snapshot = torch_snapshot::ReadFile(path);
  if (!snapshot.ok()) return snapshot.status();
  return Result{{AnalyzeTorchSnapshot(*snapshot)}};
}

absl::StatusOr<Result> DiffTorchFiles(const std::string& before, const std::string& after) {
  std::vector<torch_snapshot::Snapshot> snapshots;
  for (const std::string& path : {before, after}) {
    if (std::error_code ignored;
        std::filesystem::exists(path, ignored) && !torch_snapshot::IsSnapshotFile(path)) {
      return absl::InvalidArgumentError(
          path +
          ": this is not one of PyTorch's snapshots, as the other is; to compare a "
          "recording with one, first write it with `vramtrace export --to pytorch`");
    }
    absl::StatusOr<torch_snapshot::Snapshot> snapshot = torch_snapshot::ReadFile(path);
    if (!snapshot.ok()) return snapshot.status();
    snapshots.push_back(*std::move(snapshot));
  }
  return Result{{CompareTorchSnapshots(snapshots[0], snapshots[1])}};
}

}  // namespace vramtrace::analysis
