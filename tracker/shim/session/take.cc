#include "tracker/shim/session/take.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <system_error>

#include "tracker/common/format/writing_lock.h"
#include "tracker/shim/arch/linux.h"
#include "tracker/shim/heap/capture.h"
#include "tracker/shim/heap/copy_safety.h"
#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/snapshot_recorder.h"
#include "tracker/shim/runtime/host_memory.h"
#include "tracker/shim/runtime/room_watch.h"
#include "tracker/shim/runtime/settings.h"

namespace vramtrace::session {
namespace {

using heap::ProcessCopy;
using heap::StillProcess;
using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;
using recorder::SnapshotRecorder;

// Enough for a small graph. A search that needs more watches the room as it goes.
constexpr int64_t kLeastRoom = 64 << 20;
constexpr int64_t kBytesPerByteOfPageTables = 256;

struct TakeState {
  std::atomic<uint64_t> first_compared = UINT64_MAX;
};

bool HasRoom(const HostMemory& memory) {
  const int64_t page_tables = memory.AnonymousBytes() / kBytesPerByteOfPageTables;
  return memory.Virtual().Has(kLeastRoom) &&
         memory.Physical().Has(RoomWatch::kReserve + kLeastRoom + page_tables);
}

void LeaveOutGraph(format::Snapshot& snapshot, const char* reason) {
  snapshot.nodes = {};
  snapshot.edges = {};
  snapshot.info.python_gap = snapshot.info.native_gap = reason;
}

void AddBlocks(Request& request) {
  SnapshotRecorder::Get().AddBlocks(request.snapshot, request.interest.first);
  if (request.select) request.select(request.snapshot);
}

// Returns the answer, or nothing if the host's memory ran low.
std::optional<std::string> Search(const StillProcess& process, const HostMemory& memory,
                                  Request& request) {
  try {
    const RoomWatch watch(memory);
    const heap::NodeId subject = CaptureHolders(process, request.snapshot, request.subject);
    SnapshotRecorder::Get().Refresh(request.snapshot);
    return request.finish ? request.finish(request.snapshot, subject) : "";
  } catch (const std::bad_alloc&) {
    LeaveOutGraph(request.snapshot, format::kNoRoom);
    return std::nullopt;
  }
}

// The program then writes to its CPU tensors without their pages being copied.
void LetGoOfTensorData() {
  Recorder::Get().ForEachBlock([](const format::Block& block) {
    const uintptr_t begin =
        (block.address + arch::kPageBytes - 1) / arch::kPageBytes * arch::kPageBytes;
    const uintptr_t end = (block.address + block.size) / arch::kPageBytes * arch::kPageBytes;
    if (block.device == format::kCpu && end > begin)
      madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
  });
}

// The file is first written with no graph, so that the bytes are known whatever ends the copy.
Reply WorkInCopy(const StillProcess& process, const HostMemory& memory,
                 const EarlierCopies& earlier, Request& request, const std::string& path) {
  format::Snapshot& snapshot = request.snapshot;
  const auto write = [&] {
    heap::WriteUndisturbed([&] { SnapshotRecorder::Get().Write(snapshot, path); });
  };
  Reply reply;
  try {
    LetGoOfTensorData();
    AddBlocks(request);
    LeaveOutGraph(snapshot, format::kUnfinished);
    if (access(path.c_str(), F_OK) != 0) write();
    LeaveOutGraph(snapshot, "");
    earlier.CatchUp();  // One search at a time takes one core, and one search's memory.
    const std::optional<std::string> answer = Search(process, memory, request);
    reply.has_no_room = !answer;
    reply.answer = answer.value_or("");
    write();
  } catch (const std::system_error& error) {
    reply.error = error.what();
  }
  reply.AddOwners(snapshot);
  return reply;
}

}  // namespace

void WidenInterest(uint64_t first_block) {
  std::atomic<uint64_t>& first = PerProcess<TakeState>().first_compared;
  for (uint64_t known = first;
       first_block < known && !first.compare_exchange_weak(known, first_block);)
    continue;
}

Interest Widened(Interest interest) {
  const uint64_t first = PerProcess<TakeState>().first_compared;
  return first != UINT64_MAX ? Interest{std::min(first, interest.first)} : interest;
}

// Older blocks need a graph only if they may be garbage that keeps a segment.
bool NeedsHolders(Interest interest) {
  if (PerProcess<TakeState>().first_compared != UINT64_MAX) interest = {};
  return Recorder::Get().Query(&BlockTable::HasCardTensorOrBlockIn, interest.first, interest.end);
}

std::shared_ptr<PendingSnapshot> Take(Request request) {
  Recorder& recorder = Recorder::Get();
  format::Snapshot& snapshot = request.snapshot;
  const std::string path = request.file.empty() ? SnapshotRecorder::Get().ChoosePath(snapshot)
                                                : recorder.Folder() + "/" + request.file;
  request.interest = Widened(request.interest);
  const bool needs_graph =
      request.wants_holders && (request.subject != 0 || NeedsHolders(request.interest));
  const HostMemory memory;
  if (needs_graph) MakeWayForCopy([&] { return HasRoom(memory); });

  std::unique_ptr<ProcessCopy> copy;
  std::optional<std::string> answer;
  if (!needs_graph) {
    AddBlocks(request);
    answer = request.finish ? request.finish(snapshot, heap::kNoNode) : "";
  } else if (!HasRoom(memory)) {
    AddBlocks(request);
    LeaveOutGraph(snapshot, format::kNoRoom);
  } else {
    heap::WhileStill([&](const StillProcess& process) {
      const EarlierCopies earlier;
      const heap::CopyWork work{
          [&] {
            recorder.ContinueInCopy();
            format::HoldWhileWriting(path);
          },
          [&] { return WorkInCopy(process, memory, earlier, request, path).Encoded(); }};
      if (GetSettings().may_copy && CopiesHaveHadRoom() && heap::IsSafeToCopy())
        recorder.WhileLocked([&] { copy = ProcessCopy::Start(memory, work); });
      if (copy) return;
      earlier.CatchUp();
      AddBlocks(request);
      answer = Search(process, memory, request);
    });
  }
  if (!copy) {
    if (!answer) NoteMissingGraph(format::kNoRoom);
    SnapshotRecorder::Get().Write(snapshot, path);
  }
  FoldRecorder::Get().LogEndOfFold(snapshot);
  return copy ? PendingSnapshot::Of(path, std::move(copy))
              : std::make_shared<PendingSnapshot>(path, answer.value_or(""));
}

}  // namespace vramtrace::session
