// What the hooks report to: it keeps the live blocks and the folds, and writes the event log.
// Call it inside Guarded(). Its lock is the innermost, and no file exists before the first record.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tracker/common/format/brief.h"
#include "tracker/shim/recorder/backlog.h"
#include "tracker/shim/recorder/block_table.h"
#include "tracker/shim/recorder/clock.h"
#include "tracker/shim/recorder/event_log.h"
#include "tracker/shim/recorder/timeline.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"
#include "tracker/shim/stack/stack_table.h"

namespace vramtrace::recorder {

// Whether this process, or one that it was forked from, has recorded a block.
inline constinit std::atomic<bool> has_recorded = false;
// Called after each process's first block, with no lock held.
using Callback = void (*)();
inline constinit Callback on_first_record = nullptr;

// What a snapshot has that the recorder cannot know.
struct Surroundings {
  std::vector<format::Card> cards;
  std::map<format::Device, uint64_t> free;  // Where it is known.
  std::vector<format::Oom> ooms;
};

class Recorder {
 public:
  static Recorder& Get() { return PerProcess<Recorder>(); }

  // Each records a block with the caller's stack, after the real allocation. For one of the
  // driver's, give its address, size, device, kind and pool. The caching allocator also gives its
  // own running total.
  void Add(format::Block block);
  void AddTensor(uintptr_t address, uint64_t size, format::Device device,
                 uint64_t allocator_total = kNoTotal);

  // Call before the real free, or another thread's reuse of the address could come first.
  std::optional<format::Block> Remove(Level level, uintptr_t address);
  void RemoveTensor(uintptr_t address, uint64_t allocator_total = kNoTotal);

  // Puts back a removed block under its old id: after a free that failed, or at a new address.
  void Restore(const format::Block& block);

  // Records a block from before the tracking began, with no stack, unless it is a known tensor.
  void Adopt(format::Block block);
  std::vector<format::Block> LiveBlocks();

  // The driver's block that contains `address`.
  std::optional<format::Block> DriverBlockAround(uintptr_t address);

  uint32_t CurrentStack();

  // Names the block that starts at `address`. A model that contains another takes its place.
  void SetOwner(uintptr_t address, const format::Owner& owner);
  uint64_t OwnersFreed();  // How many named blocks have been freed.
  bool SetGivenName(uintptr_t address, const std::string& name);

  // Adds a sentence to the report, once.
  void AddNote(const std::string& text);

  // Gives the failure its id, time, end_block and snapshot's name, and logs it.
  void AddOom(format::Oom& oom, bool has_snapshot);
  void MarkRetry(format::Oom oom);
  void CountRetry();  // One that LibTorch made, and that was never recorded as a failure.

  struct Progress {
    uint64_t end_block;
    size_t folds;
  };
  Progress ProgressSoFar();

  // An empty name becomes "fold N".
  uint32_t BeginFold(const std::string& name);
  uint32_t BeginWholeRunFold();
  std::vector<format::Fold> Folds();
  uint64_t FirstBlockOfFolds();

  struct Position {
    uint64_t time;
    uint64_t next_block;
    uint32_t stack_count;
    uint64_t live_bytes;
  };
  Position PositionNow();
  uint64_t TensorAt(uintptr_t address);  // Its block's id, or 0.

  using Sites = std::unordered_set<uint32_t>;
  Sites SitesOfFirstStacks(uint32_t count);
  // The first live block in [begin, end) from one of the sites, or `end`. Those that have such a
  // block are added to `used`.
  uint64_t FirstBlockFrom(const Sites& sites, uint64_t begin, uint64_t end, Sites* used = nullptr);

  // Found folds follow one another, and may begin and end in the past. `late` gets the live bytes
  // from `end_block` on. The log learns of the end from LogEndOfFold or ReviseFoundFold.
  void BeginFoundFold(format::Fold fold);
  format::Fold EndFoundFold(std::optional<uint64_t> end_block, const Surroundings& surroundings,
                            std::map<format::Device, uint64_t>& late);
  void ReviseFoundFold(const format::Fold& fold, bool is_logged);
  void WithdrawFoundFolds();

  // A snapshot of the state now, with no blocks, graph or modules. If `ending_fold` is given, it
  // ends here. The first `skipped_folds` are not listed.
  format::Snapshot BeginSnapshot(uint32_t ending_fold, const Surroundings& surroundings = {},
                                 size_t skipped_folds = 0);
  // Adds its blocks and their stacks. Those with ids under `first_block` may come as crowds.
  void AddBlocks(format::Snapshot& snapshot, uint64_t first_block = 0);
  // Drops the blocks that other threads have freed since, and brings in newer owners.
  void Refresh(format::Snapshot& snapshot);
  void ForEachBlock(const std::function<void(const format::Block&)>& visit);  // Under the lock.
  bool HasCardTensorOrBlockIn(uint64_t first, uint64_t end);
  uint32_t InternModule(const format::Module& module);
  std::string ChoosePath(const format::Snapshot& snapshot);
  // Adds the modules and writes the file.
  void Write(format::Snapshot& snapshot, const std::string& path,
             const format::Basis* basis = nullptr);
  // Call once the file is written, or readers can wait for it. It needs no fold.
  void LogEndOfFold(const format::Snapshot& snapshot);

  // A copy of the process that `work` makes has whole tables, and must call ContinueInCopy().
  void WhileLocked(const std::function<void()>& work);
  // Frees the locks, and leaves the log to the program.
  void ContinueInCopy() ABSL_NO_THREAD_SAFETY_ANALYSIS;

  size_t TensorCount();
  uint64_t FootprintOutsidePools();
  uint64_t FootprintOn(format::Device device);
  uint64_t SegmentBytesOn(format::Device device);
  std::vector<format::Device> Devices();  // Those that have ever had a block.

  // The process's folder, or "" if nothing has been recorded.
  std::string Folder();

  // Ends the log. Later events are not written.
  void Close();
  // The same after a failure. Returns whether there is a log, which now has the reason.
  bool Abandon(std::string_view reason);

 private:
  // Holds the lock, with no event left in the backlog.
  class ABSL_SCOPED_LOCKABLE Turn {
   public:
    explicit Turn(Recorder& recorder) ABSL_EXCLUSIVE_LOCK_FUNCTION(recorder.mutex_)
        : lock_(recorder.mutex_) {
      recorder.CatchUpIfBehind();
    }
    ~Turn() ABSL_UNLOCK_FUNCTION() = default;

   private:
    MutexLock lock_;
  };

  void CatchUpIfBehind() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (const uint64_t lanes = backlog_.waiting(); lanes != 0) [[unlikely]]
      CatchUp(lanes);
  }
  void CatchUp(uint64_t lanes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddInCrowd(uintptr_t address, uint64_t size, uint64_t hash);
  void RemoveInCrowd(uintptr_t address);
  // Returns false, and changes nothing, if the log is full or the address is taken.
  bool AddQuickly(const format::Block& tensor, uint64_t allocator_total)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These two return the stack's id.
  uint32_t AddSlowly(format::Block block, uint64_t hash) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint32_t AddTensorLocked(uintptr_t address, uint64_t size, format::Device device, uint64_t hash,
                           uint64_t allocator_total) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveTensorLocked(uintptr_t address, uint64_t allocator_total)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Makes the folder and the log if need be. Returns false once the log is closed.
  bool Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The same, and sees that the log has room for that many bytes.
  bool Prepare(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MakeRoom(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RewriteIfLost() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RewriteLog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogEncoded(const std::string& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  template <format::Record T>
  void Log(const T& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::string bytes;
    format::Encode(record, bytes);
    LogEncoded(bytes);
  }
  // These also keep the record, for when the log is thinned.
  void LogFold(const format::Fold& fold) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogOom(const format::Oom& oom) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasRoomForEvent() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return log_ != nullptr && log_->HasRoomFor(EventLog::kMostEventBytes);
  }
  void LogBlock(const format::Block& block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogFree(uint64_t block, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AnnounceFirstRecord() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FlushStackRecords() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Insert(const format::Block& block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint32_t StackId(uint64_t hash) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddNoteLocked(const std::string& text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint32_t Begin(format::Fold fold) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(format::Fold& fold, uint64_t end_block, const Surroundings& surroundings)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateOpenFolds() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The caching allocator reports a tensor on the thread that has just made its segment.
  static inline constinit thread_local bool made_driver_block_ = false;

  Backlog backlog_;
  Mutex mutex_;
  Clock clock_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_block_ ABSL_GUARDED_BY(mutex_) = 1;
  std::unique_ptr<EventLog> log_ ABSL_GUARDED_BY(mutex_);
  BlockTable blocks_ ABSL_GUARDED_BY(mutex_);
  stack::StackTable stacks_ ABSL_GUARDED_BY(mutex_);
  std::vector<format::Fold> folds_ ABSL_GUARDED_BY(mutex_);
  size_t ended_folds_ ABSL_GUARDED_BY(mutex_) = 0;  // No fold before this one is open.
  std::vector<format::Note> notes_ ABSL_GUARDED_BY(mutex_);
  uint32_t snapshot_count_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t oom_count_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t retries_ ABSL_GUARDED_BY(mutex_) = 0;
  format::Process process_ ABSL_GUARDED_BY(mutex_);
  std::string folder_ ABSL_GUARDED_BY(mutex_);
  uint64_t max_log_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;

  // What a thinned log is made of, beside the tables above.
  Timeline timeline_ ABSL_GUARDED_BY(mutex_);
  std::vector<format::Fold> logged_folds_ ABSL_GUARDED_BY(mutex_);
  std::map<uint32_t, format::Oom> logged_ooms_ ABSL_GUARDED_BY(mutex_);
  std::map<format::Device, format::Card> logged_cards_ ABSL_GUARDED_BY(mutex_);
  uint32_t oom_retries_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t thinned_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace vramtrace::recorder
