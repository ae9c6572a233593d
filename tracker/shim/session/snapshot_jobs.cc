#include "tracker/shim/session/snapshot_jobs.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/session/omission.h"

namespace vramtrace::session {

using heap::ProcessCopy;
using recorder::Recorder;
using Status = heap::CopyStatus;
using Jobs = std::vector<std::shared_ptr<SnapshotJob>>;

namespace {

// They search in turn, but each takes memory as the program goes on writing.
constexpr size_t kMostCopies = 3;

// An empty one unless the copy has finished.
CopyReply ReplyOf(ProcessCopy& copy) {
  CopyReply reply;
  std::string_view bytes = copy.Poll() == Status::kFinished ? copy.reply() : "";
  format::Decode(bytes, reply);
  return reply;
}

void RecordOwners(const CopyReply& reply) {
  Recorder& recorder = Recorder::Get();
  for (size_t i = 0; i < reply.owners.size(); ++i) {
    if (recorder.TensorAt(reply.addresses[i]) == reply.owners[i].block)
      recorder.SetOwner(reply.addresses[i], reply.owners[i]);
  }
}

}  // namespace

class JobQueue {
 public:
  static JobQueue& Get() { return PerProcess<JobQueue>(); }

  void Add(std::shared_ptr<SnapshotJob> job) {
    const MutexLock lock(mutex_);
    working_.push_back(std::move(job));
    has_any_ = true;
  }

  // Oldest first.
  Jobs Working() {
    const MutexLock lock(mutex_);
    return working_;
  }

  static ProcessCopy& CopyOf(const std::shared_ptr<SnapshotJob>& job) { return *job->copy_; }

  void Collect(bool may_wait) {
    if (!has_any_) return;
    for (const std::shared_ptr<SnapshotJob>& job : Working()) {
      ProcessCopy& copy = CopyOf(job);
      if ((may_wait ? copy.Await() : copy.Poll()) >= Status::kFinished && Retire(job))
        ReadReply(copy);
    }
    const MutexLock lock(mutex_);
    std::erase_if(unreaped_, [&](auto& job) { return CopyOf(job).Reap(may_wait); });
    has_any_ = !working_.empty() || !unreaped_.empty();
  }

  // Returns false if another thread came first.
  bool Retire(const std::shared_ptr<SnapshotJob>& job) {
    const MutexLock lock(mutex_);
    if (std::erase(working_, job) == 0) return false;
    unreaped_.push_back(job);
    return true;
  }

  std::atomic<bool> have_had_room = true;
  std::atomic<std::chrono::microseconds> last_time{};

 private:
  void ReadReply(ProcessCopy& copy) {
    last_time = copy.Time();
    const CopyReply reply = ReplyOf(copy);
    if (!reply.error.empty()) throw std::runtime_error(reply.error);
    RecordOwners(reply);
    if (copy.Poll() == Status::kFailed) NoteOmission(GraphOmission::kUnfinished);
    if (copy.Poll() != Status::kNoRoom && !reply.has_no_room) return;
    NoteOmission(GraphOmission::kLowMemory);
    have_had_room = false;
  }

  Mutex mutex_;
  Jobs working_ ABSL_GUARDED_BY(mutex_);
  Jobs unreaped_ ABSL_GUARDED_BY(mutex_);  // Their processes have yet to be reaped.
  std::atomic<bool> has_any_ = false;
};

void CopyReply::AddOwners(const format::Snapshot& snapshot) {
  const std::vector<format::Block>& blocks = snapshot.blocks;
  for (const format::Owner& owner : snapshot.owners) {
    const auto block = std::partition_point(blocks.begin(), blocks.end(),
                                            [&](auto& other) { return other.id < owner.block; });
    if (block == blocks.end() || block->id != owner.block || owner.model.empty()) continue;
    owners.push_back(owner);
    addresses.push_back(block->address);
  }
}

std::string CopyReply::Encoded() {
  for (;; owners.resize(owners.size() / 2), addresses.resize(owners.size())) {
    std::string bytes;
    format::Encode(*this, bytes);
    if (bytes.size() <= heap::SharedWithCopy::kLargestReply || owners.empty()) return bytes;
  }
}

std::shared_ptr<SnapshotJob> SnapshotJob::Of(std::string path, std::unique_ptr<ProcessCopy> copy) {
  auto job = std::make_shared<SnapshotJob>(std::move(path), heap::kNoNode);
  job->copy_ = std::move(copy);
  JobQueue::Get().Add(job);
  return job;
}

heap::NodeId SnapshotJob::Subject() { return copy_ ? ReplyOf(*copy_).subject : subject_; }

const std::string& SnapshotJob::Await() {
  if (copy_) copy_->Await();
  CollectSnapshots();
  return path_;
}

void CollectSnapshots() { JobQueue::Get().Collect(false); }

void AwaitSnapshots() { JobQueue::Get().Collect(true); }

void AwaitRoomForCopy(const std::function<bool()>& has_room) {
  CollectSnapshots();
  const Jobs working = JobQueue::Get().Working();
  if (working.size() >= kMostCopies) working.front()->Await();
  if (!working.empty() && !has_room()) AwaitSnapshots();
}

bool CopiesHaveHadRoom() { return JobQueue::Get().have_had_room; }

EarlierJobs::EarlierJobs() : jobs_(JobQueue::Get().Working()) {}

void EarlierJobs::Await() const {
  for (const std::shared_ptr<SnapshotJob>& job : jobs_) {
    JobQueue::CopyOf(job).Await();
    RecordOwners(ReplyOf(JobQueue::CopyOf(job)));
  }
}

void RemoveSnapshot(const std::string& path) {
  for (const std::shared_ptr<SnapshotJob>& job : JobQueue::Get().Working()) {
    if (job->path() == path && JobQueue::Get().Retire(job)) JobQueue::CopyOf(job).Cancel();
  }
  unlink(path.c_str());
}

std::chrono::microseconds RecentSearchTime() {
  const Jobs working = JobQueue::Get().Working();
  const std::chrono::microseconds last = JobQueue::Get().last_time;
  return working.empty() ? last : std::max(last, JobQueue::CopyOf(working.front()).Time());
}

}  // namespace vramtrace::session
