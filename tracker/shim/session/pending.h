// The snapshots that copies of the process are still writing, and what they send back. Call these
// inside Guarded().
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/heap/process_copy.h"

namespace vramtrace::session {

// What a copy has learnt that the program needs too.
struct Reply {
  std::string error;  // Why the file could not be written.
  bool has_no_room = false;
  std::string answer;
  // Names must outlive their model, which may be gone by the next snapshot.
  std::vector<format::Owner> owners;
  std::vector<uint64_t> addresses;  // Of the owners' blocks.
  VRAMTRACE_RECORD(0, error, has_no_room, answer, owners, addresses)

  void AddOwners(const format::Snapshot& snapshot);
  std::string Encoded();  // With no more owners than fit.
};

class PendingSnapshot {
 public:
  // One that is written already.
  PendingSnapshot(std::string path, std::string answer)
      : path_(std::move(path)), answer_(std::move(answer)) {}
  static std::shared_ptr<PendingSnapshot> Of(std::string path,
                                             std::unique_ptr<heap::ProcessCopy> copy);

  const std::string& path() const { return path_; }

  // What Request::finish returned, or "" if it did not run. Nothing while the copy is at work.
  std::optional<std::string> Answer(bool may_wait);

  // Waits for the file, and returns its path.
  const std::string& Await();

 private:
  friend class Copies;

  std::string path_;
  std::string answer_;
  std::unique_ptr<heap::ProcessCopy> copy_;
};

// Takes in the replies of the copies that have finished. Throws if one could not write its file.
void CollectSnapshots();
// The same, once all have.
void AwaitSnapshots();

// Waits while there are too many copies, or while they are what leaves too little room.
void MakeWayForCopy(const std::function<bool()>& has_room);

// False once a copy has had to give up for lack of memory. A search in place needs less.
bool CopiesHaveHadRoom();

// Those at work as it is made. A new copy could not ask for them, since that takes a lock.
class EarlierCopies {
 public:
  EarlierCopies();

  // Waits for them, and takes in their owners.
  void CatchUp() const;

 private:
  std::vector<std::shared_ptr<PendingSnapshot>> snapshots_;
};

// Deletes a snapshot's file, and stops any copy that is writing it.
void RemoveSnapshot(const std::string& path);

// What a search costs beyond the program's pause, as far as is known.
std::chrono::microseconds RecentSearchTime();

void NoteMissingGraph(const char* reason);

}  // namespace vramtrace::session
