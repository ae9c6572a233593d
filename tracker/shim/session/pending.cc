#include "tracker/shim/session/pending.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "tracker/common/format/brief.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::session {

using heap::ProcessCopy;
using recorder::Recorder;
using Status = heap::CopyStatus;
using Snapshots = std::vector<std::shared_ptr<PendingSnapshot>>;

namespace {

// They search in turn, but each takes memory as the program goes on writing.
constexpr size_t kMostCopies = 3;

// An empty one unless the copy has finished.
Reply ReplyOf(ProcessCopy& copy) {
  Reply reply;
  std::string_view bytes = copy.Poll() == Status::kFinished ? copy.reply() : "";
  format::Decode(bytes, reply);
  return reply;
}

void TakeOwners(const Reply& reply) {
  Recorder& recorder = Recorder::Get();
  for (size_t i = 0; i < reply.owners.size(); ++i) {
    if (recorder.TensorAt(reply.addresses[i]) == reply.owners[i].block)
      recorder.SetOwner(reply.addresses[i], reply.owners[i]);
  }
}

}  // namespace

class Copies {
 public:
  static Copies& Get() { return PerProcess<Copies>(); }

  void Add(std::shared_ptr<PendingSnapshot> snapshot) {
    const MutexLock lock(mutex_);
    working_.push_back(std::move(snapshot));
    has_any_ = true;
  }

  // Oldest first.
  Snapshots Working() {
    const MutexLock lock(mutex_);
    return working_;
  }

  static ProcessCopy& CopyOf(const std::shared_ptr<PendingSnapshot>& snapshot) {
    return *snapshot->copy_;
  }

  void Collect(bool may_wait) {
    if (!has_any_) return;
    for (const std::shared_ptr<PendingSnapshot>& snapshot : Working()) {
      ProcessCopy& copy = CopyOf(snapshot);
      if ((may_wait ? copy.Await() : copy.Poll()) >= Status::kFinished && Retire(snapshot))
        TakeIn(copy);
    }
    const MutexLock lock(mutex_);
    std::erase_if(leaving_, [&](auto& snapshot) { return CopyOf(snapshot).Reap(may_wait); });
    has_any_ = !working_.empty() || !leaving_.empty();
  }

  // Returns false if another thread came first.
  bool Retire(const std::shared_ptr<PendingSnapshot>& snapshot) {
    const MutexLock lock(mutex_);
    if (std::erase(working_, snapshot) == 0) return false;
    leaving_.push_back(snapshot);
    return true;
  }

  std::atomic<bool> have_had_room = true;
  std::atomic<std::chrono::microseconds> last_time{};

 private:
  void TakeIn(ProcessCopy& copy) {
    last_time = copy.Time();
    const Reply reply = ReplyOf(copy);
    if (!reply.error.empty()) throw std::runtime_error(reply.error);
    TakeOwners(reply);
    if (copy.Poll() == Status::kFailed) NoteMissingGraph(format::kUnfinished);
    if (copy.Poll() != Status::kNoRoom && !reply.has_no_room) return;
    NoteMissingGraph(format::kNoRoom);
    have_had_room = false;
  }

  Mutex mutex_;
  Snapshots working_ ABSL_GUARDED_BY(mutex_);
  Snapshots leaving_ ABSL_GUARDED_BY(mutex_);  // Their processes have yet to be reaped.
  std::atomic<bool> has_any_ = false;
};

void Reply::AddOwners(const format::Snapshot& snapshot) {
  const std::vector<format::Block>& blocks = snapshot.blocks;
  for (const format::Owner& owner : snapshot.owners) {
    const auto block = std::partition_point(blocks.begin(), blocks.end(),
                                            [&](auto& other) { return other.id < owner.block; });
    if (block == blocks.end() || block->id != owner.block || owner.model.empty()) continue;
    owners.push_back(owner);
    addresses.push_back(block->address);
  }
}

std::string Reply::Encoded() {
  for (;; owners.resize(owners.size() / 2), addresses.resize(owners.size())) {
    std::string bytes;
    format::Encode(*this, bytes);
    if (bytes.size() <= heap::SharedWithCopy::kLargestReply || owners.empty()) return bytes;
  }
}

std::shared_ptr<PendingSnapshot> PendingSnapshot::Of(std::string path,
                                                     std::unique_ptr<ProcessCopy> copy) {
  auto snapshot = std::make_shared<PendingSnapshot>(std::move(path), "");
  snapshot->copy_ = std::move(copy);
  Copies::Get().Add(snapshot);
  return snapshot;
}

std::optional<std::string> PendingSnapshot::Answer(bool may_wait) {
  if (!copy_) return answer_;
  if ((may_wait ? copy_->Await() : copy_->Poll()) < Status::kFinished) return std::nullopt;
  return ReplyOf(*copy_).answer;
}

const std::string& PendingSnapshot::Await() {
  if (copy_) copy_->Await();
  CollectSnapshots();
  return path_;
}

void CollectSnapshots() { Copies::Get().Collect(false); }

void AwaitSnapshots() { Copies::Get().Collect(true); }

void MakeWayForCopy(const std::function<bool()>& has_room) {
  CollectSnapshots();
  const Snapshots working = Copies::Get().Working();
  if (working.size() >= kMostCopies) working.front()->Await();
  if (!working.empty() && !has_room()) AwaitSnapshots();
}

bool CopiesHaveHadRoom() { return Copies::Get().have_had_room; }

EarlierCopies::EarlierCopies() : snapshots_(Copies::Get().Working()) {}

void EarlierCopies::CatchUp() const {
  for (const std::shared_ptr<PendingSnapshot>& snapshot : snapshots_) {
    Copies::CopyOf(snapshot).Await();
    TakeOwners(ReplyOf(Copies::CopyOf(snapshot)));
  }
}

void RemoveSnapshot(const std::string& path) {
  for (const std::shared_ptr<PendingSnapshot>& snapshot : Copies::Get().Working()) {
    if (snapshot->path() == path && Copies::Get().Retire(snapshot))
      Copies::CopyOf(snapshot).Cancel();
  }
  unlink(path.c_str());
}

std::chrono::microseconds RecentSearchTime() {
  const Snapshots working = Copies::Get().Working();
  const std::chrono::microseconds last = Copies::Get().last_time;
  return working.empty() ? last : std::max(last, Copies::CopyOf(working.front()).Time());
}

void NoteMissingGraph(const char* reason) {
  Recorder::Get().AddNote(std::string("A snapshot has no holder graph: ") + reason + ".");
}

}  // namespace vramtrace::session
