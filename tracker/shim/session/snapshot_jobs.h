// Keeps track of the copies of the process that are writing snapshots, and reads their replies.
// Call these inside Guarded().
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/heap/process_copy.h"
#include "tracker/shim/heap/raw_graph.h"

namespace vramtrace::session {

// What a copy has learnt that the program needs too.
struct CopyReply {
  std::string error;  // Why the file could not be written.
  bool has_no_room = false;
  heap::NodeId subject = heap::kNoNode;
  // Names must outlive their model, which may be gone by the next snapshot.
  std::vector<format::Owner> owners;
  std::vector<uint64_t> addresses;  // Of the owners' blocks.
  VRAMTRACE_RECORD(0, error, has_no_room, subject, owners, addresses)

  void AddOwners(const format::Snapshot& snapshot);
  std::string Encoded();  // With no more owners than fit.
};

// One snapshot's file, which a copy may still be writing.
class SnapshotJob {
 public:
  // One that is written already.
  SnapshotJob(std::string path, heap::NodeId subject) : path_(std::move(path)), subject_(subject) {}
  static std::shared_ptr<SnapshotJob> Of(std::string path, std::unique_ptr<heap::ProcessCopy> copy);

  const std::string& path() const { return path_; }

  // Waits for the file, and returns its path.
  const std::string& Await();
  // The node of SnapshotRequest::subject, or kNoNode. Call it after Await().
  heap::NodeId Subject();

 private:
  friend class JobQueue;

  std::string path_;
  heap::NodeId subject_;
  std::unique_ptr<heap::ProcessCopy> copy_;
};

// Reads the replies of the copies that have finished. Throws if one could not write its file.
void CollectSnapshots();
// The same, once all have.
void AwaitSnapshots();

// Waits while there are too many copies, or while they are what leaves too little room.
void AwaitRoomForCopy(const std::function<bool()>& has_room);

// False once a copy has had to give up for lack of memory. A search in place needs less.
bool CopiesHaveHadRoom();

// The jobs that are running as this is constructed. Make it before the clone: a copy cannot list
// them, since that takes a lock.
class EarlierJobs {
 public:
  EarlierJobs();

  // Waits for them, and records the owners that they found.
  void Await() const;

 private:
  std::vector<std::shared_ptr<SnapshotJob>> jobs_;
};

// Deletes a snapshot's file, and stops any copy that is writing it.
void RemoveSnapshot(const std::string& path);

// What a search costs beyond the program's pause, as far as is known.
std::chrono::microseconds RecentSearchTime();

}  // namespace vramtrace::session
