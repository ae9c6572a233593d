#include "tracker/base/file_thread.h"

#include <unistd.h>

#include <utility>

#include "tracker/base/guard.h"
#include "tracker/base/own_thread.h"

namespace vramtrace {
namespace {

constinit thread_local FileThread* own = nullptr;

}  // namespace

void WithOwnDescriptors(const std::function<void()>& work) {
  if (own == nullptr) return work();
  own->work_ = &work;
  own->Become(FileThread::kAsked);
  while (own->state_ == FileThread::kAsked) WaitWhile(own->state_, FileThread::kAsked);
  if (own->failure_) std::rethrow_exception(std::exchange(own->failure_, nullptr));
}

FileThread::FileThread() {
  const auto body = [](void* self) -> void* {
    static_cast<FileThread*>(self)->Serve();
    return nullptr;
  };
  thread_ = StartOwnThread(body, this);
  if (thread_) own = this;
}

FileThread::~FileThread() {
  if (!thread_) return;
  own = nullptr;
  Become(kLeaving);
  pthread_join(*thread_, nullptr);
  AwaitEndOfThread(id_);
}

void FileThread::Serve() {
  NameOwnThread();
  id_ = gettid();
  internal::in_tracker = true;
  close_range(0, ~0U, CLOSE_RANGE_UNSHARE);  // Only this thread loses them.
  for (uint32_t state = state_; state != kLeaving; state = state_) {
    if (state == kIdle) {
      WaitWhile(state_, kIdle);
      continue;
    }
    try {
      (*work_)();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    Become(kIdle);
  }
}

void FileThread::Become(State state) {
  state_ = state;
  WakeAll(state_);
}

}  // namespace vramtrace
