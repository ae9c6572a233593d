#include "tracker/common/format/temporary.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace vramtrace::format {
namespace {

constinit bool is_listing = false;
constinit std::atomic<bool> is_locked = false;  // Guards the list.
constinit Temporary* listed = nullptr;

void Lock() {
  while (is_locked.exchange(true)) sched_yield();
}

// With signals blocked, so that a handler never waits for the thread that it has interrupted.
class ListLock {
 public:
  ListLock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original_);
    Lock();
  }
  ListLock(const ListLock&) = delete;
  ListLock& operator=(const ListLock&) = delete;
  ~ListLock() {
    is_locked = false;
    pthread_sigmask(SIG_SETMASK, &original_, nullptr);
  }

 private:
  sigset_t original_;
};

}  // namespace

Temporary::Temporary(const std::string& path) : name_(path + ".XXXXXX") {
  const auto create = [&] {
    fd_ = mkostemp(name_.data(), O_CLOEXEC);
    exists_ = fd_ >= 0;
    if (!exists_) error_ = errno;
  };
  if (!is_listing) {
    create();
    return;
  }
  const ListLock lock;
  create();
  next_ = listed;
  listed = this;
}

Temporary::~Temporary() {
  if (exists_) unlink(name_.c_str());
  if (!is_listing) return;
  const ListLock lock;
  Temporary** link = &listed;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

int Temporary::RenameTo(const std::string& path) {
  if (std::rename(name_.c_str(), path.c_str()) != 0) return errno;
  exists_ = false;
  return 0;
}

void Temporary::ListAll() { is_listing = true; }

void Temporary::RemoveAll() {
  Lock();
  for (const Temporary* one = listed; one != nullptr; one = one->next_) {
    if (one->fd_ >= 0) unlink(one->name_.c_str());
  }
}

}  // namespace vramtrace::format
