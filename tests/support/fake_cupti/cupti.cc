// One queue of work that runs by the clock, and CUPTI's records of it. As in the real one, a buffer
// comes back only when all its work is done, and goes to whoever registered last.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

namespace {

constexpr size_t kRecordBytes = 256;

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  size_t used = 0;
  uint64_t done_at = 0;
};

struct Card {
  std::recursive_mutex mutex;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> enabled;
  std::deque<Buffer> buffers;
  std::set<std::string> names;
  uint64_t busy_until = 0;
  int traced = 0;
  bool has_subscriber = false;
};

// Never destroyed, because it is flushed as the program exits.
Card& card = *new Card;

uint64_t Now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

int Setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : otherwise;
}

template <class Record>
void Enqueue(CUpti_ActivityKind kind, Record record, uint64_t length) {
  static_assert(sizeof record <= kRecordBytes);
  const std::lock_guard lock(card.mutex);
  record.kind = kind;
  record.start = std::max(Now(), card.busy_until);
  record.end = card.busy_until = record.start + length;
  if (!card.enabled.contains(kind) || card.request == nullptr) return;
  if (card.buffers.empty() || card.buffers.back().used + kRecordBytes > card.buffers.back().size) {
    Buffer fresh;
    size_t most_records = 0;
    card.request(&fresh.bytes, &fresh.size, &most_records);
    if (fresh.bytes == nullptr) return;
    card.buffers.push_back(fresh);
  }
  Buffer& buffer = card.buffers.back();
  std::memcpy(buffer.bytes + buffer.used, &record, sizeof record);
  buffer.used += kRecordBytes;
  buffer.done_at = record.end;
  ++card.traced;
}

void Drain() {
  std::unique_lock lock(card.mutex);
  const std::chrono::system_clock::time_point end{std::chrono::nanoseconds(card.busy_until)};
  lock.unlock();
  std::this_thread::sleep_until(end);
}

}  // namespace

extern "C" {

void cuFakeKernel(const char* name, uint32_t microseconds, uint32_t device) {
  const std::lock_guard lock(card.mutex);
  CUpti_ActivityKernel9 record{};
  record.deviceId = device;
  record.name = card.names.insert(name).first->c_str();
  Enqueue(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, record, microseconds * uint64_t{1000});
}

void cuFakeCopy(uint32_t bytes, bool is_upload, bool is_pinned) {
  CUpti_ActivityMemcpy5 record{};
  const uint8_t host =
      is_pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  record.bytes = bytes;
  record.copyKind = is_upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  record.srcKind = record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  (is_upload ? record.srcKind : record.dstKind) = host;
  Enqueue(CUPTI_ACTIVITY_KIND_MEMCPY, record, 1000);
}

int cuFakeTraced() {
  const std::lock_guard lock(card.mutex);
  return card.traced;
}

// The driver's calls that wait for the queue.
CUresult cuStreamSynchronize(CUstream /*stream*/) {
  Drain();
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* /*target*/, CUdeviceptr /*source*/, size_t bytes) {
  cuFakeCopy(bytes, false, false);
  Drain();
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool /*pool*/, size_t /*bytes_to_keep*/) {
  Drain();
  std::this_thread::sleep_for(std::chrono::milliseconds(40));
  return CUDA_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = Setting("FAKE_CUPTI_VERSION", CUPTI_API_VERSION);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  *timestamp = Now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "CUPTI_ERROR_OF_THE_STAND_IN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*subscriber*/, CUpti_CallbackFunc /*callback*/,
                           void* /*data*/) {
  return std::exchange(card.has_subscriber, true) ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                                  : CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  card.has_subscriber = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(card.mutex);
  card.request = request;
  card.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(card.mutex);
  const auto result = static_cast<CUptiResult>(Setting("FAKE_CUPTI_ERROR", CUPTI_SUCCESS));
  if (result == CUPTI_SUCCESS) card.enabled.insert(kind);
  return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(card.mutex);
  card.enabled.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  const std::lock_guard lock(card.mutex);
  if (card.complete == nullptr) return CUPTI_ERROR_INVALID_OPERATION;
  while (!card.buffers.empty() && (flag != 0 || card.buffers.front().done_at <= Now())) {
    const Buffer buffer = card.buffers.front();
    card.buffers.pop_front();
    card.complete(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + kRecordBytes;
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

}  // extern "C"
