// One of PyTorch's snapshots, as a pickle or JSON, from its bytes to each report and export.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/torch_report.h"
#include "tracker/read/torch_snapshot/read.h"
#include "tracker/read/torch_snapshot/trace.h"
#include "tracker/report/export/perfetto.h"
#include "tracker/report/export/pytorch.h"
#include "tracker/report/report.h"

namespace vramtrace {
namespace {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

// Holds a replay to what trace::Observer promises.
struct Books {
  void OnAllocate(const format::Block& block) {
    Require(block.id > last_id && block.time >= now, "ids rise, and time never goes back");
    last_id = block.id;
    now = block.time;
    live[block.id] = block;
  }
  void OnFree(const format::Block& block, uint64_t time) {
    const auto entry = live.extract(block.id);
    Require(entry && entry.mapped().size == block.size && time >= now, "a free matches its block");
    now = time;
  }

  std::map<uint64_t, format::Block> live;
  uint64_t last_id = 0;
  uint64_t now = 0;
};

void CheckTotals(const analysis::ProcessResult& result, trace::Trace& trace) {
  Books books;
  const auto on_event = [&](const trace::Event& event) {
    event.is_free ? books.OnFree(event.block, event.time) : books.OnAllocate(event.block);
  };
  Require(trace.Replay({on_event}).ok(), "it replays");
  for (size_t i = 0; i < result.devices.size(); ++i) {
    const analysis::DeviceResult& totals = result.devices[i];
    const analysis::ImportedDevice& parts = result.imported->devices[i];
    uint64_t found = 0;
    for (const analysis::Finding& finding : result.findings)
      found += finding.device == totals.device ? finding.bytes : 0;
    uint64_t allocated = 0;
    uint64_t reserved = 0;
    for (const auto& [id, block] : books.live) {
      if (block.device == totals.device) (block.is_segment ? reserved : allocated) += block.size;
    }
    Require(found == totals.allocated, "the findings add up to what is allocated");
    Require(allocated == totals.allocated && reserved == totals.reserved,
            "the replay ends with the totals");
    Require(totals.reserved == totals.allocated + parts.pending_free + parts.cache +
                                   parts.fragmentation + parts.private_pools,
            "the parts add up to what is reserved");
  }
}

void LayOut(const analysis::ProcessResult& process, bool in_full) {
  const analysis::Result result{{process}};
  Require(!report::ToText(result, in_full).empty() && !report::ToJson(result).empty(), "it prints");
}

void Export(trace::Trace& trace, uint64_t most_events) {
  exports::Output output("/dev/null");
  exports::PerfettoWriter writer(output);
  std::vector<std::string> notes;
  Require(exports::WritePyTorch(trace, most_events, output, notes).ok() &&
              exports::WritePerfetto(trace, most_events, writer, notes).ok(),
          "it exports");
}

void Try(std::string_view file) {
  const absl::StatusOr<torch_snapshot::Snapshot> snapshot =
      torch_snapshot::ReadBytes(file, "input.pickle");
  if (!snapshot.ok()) {
    Require(snapshot.status().message().find("input.pickle: ") == 0, "an error names the file");
    return;
  }
  torch_snapshot::SnapshotTrace trace(*snapshot);
  const analysis::ProcessResult result = analysis::AnalyzeTorchSnapshot(trace);
  CheckTotals(result, trace);
  // Each input takes one of the slower roads.
  const bool is_odd = file.size() / 3 % 2 != 0;
  if (file.size() % 3 == 0) return LayOut(result, is_odd);
  if (file.size() % 3 == 1) return Export(trace, is_odd ? 4 : 1000);
  const absl::StatusOr<torch_snapshot::Snapshot> half =
      torch_snapshot::ReadBytes(file.substr(0, file.size() / 2), "half.pickle");
  Require(analysis::CompareTorchSnapshots(trace, trace).findings.empty(), "it equals itself");
  if (!half.ok()) return;
  torch_snapshot::SnapshotTrace cut(*half);
  LayOut(is_odd ? analysis::CompareTorchSnapshots(cut, trace)
                : analysis::CompareTorchSnapshots(trace, cut),
         false);
}

}  // namespace
}  // namespace vramtrace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  vramtrace::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
