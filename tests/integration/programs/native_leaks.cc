// Leaks of many shapes in C++. Usage: native_leaks DEVICE SHAPE [fixed]
// It runs two folds, and prints the report that Analyze() gives in the process.
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <c10/core/GradMode.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vramtrace/vramtrace.h>

#include <deque>
#include <future>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <thread>
#include <unordered_map>

namespace {

c10::Device device = c10::kCPU;
bool fixed = false;

at::Tensor Ones() { return at::ones({256, 256}, device); }

struct Result {
  int epoch = 0;
  at::Tensor best;
};

std::vector<at::Tensor> predictions;
void MissingNoGrad() {
  static const at::Tensor weight = at::ones({1}, device).requires_grad_();
  const c10::AutoGradMode mode(!fixed);
  predictions.push_back(Ones().mul(weight).tanh().sum());
}

void FunctionStatic() {
  static std::unordered_map<size_t, std::list<std::unique_ptr<Result>>> results;
  results[results.size()].push_back(
      std::make_unique<Result>(Result{1, fixed ? at::Tensor() : Ones()}));
}

thread_local std::deque<Result> recent;
void ThreadLocal() {
  recent.push_back({1, Ones()});
  if (fixed) recent.pop_front();
}

struct Search {
  std::vector<Result> trials;
};
[[gnu::noinline]] void AddTrial(Search& search) {
  search.trials.push_back({1, fixed ? at::Tensor() : Ones()});
}

struct Logger;
struct Session {
  at::Tensor state = Ones();
  std::shared_ptr<Logger> logger;
};
struct Logger {
  std::shared_ptr<Session> session;
  std::weak_ptr<Session> watched;
};
std::vector<std::weak_ptr<Session>> sessions;
void Cycle() {
  const auto session = std::make_shared<Session>();
  session->logger = std::make_shared<Logger>(Logger{fixed ? nullptr : session, session});
  sessions.push_back(session);
}

void LostPointer() {
  auto result = std::make_unique<Result>(Result{1, Ones()});
  if (!fixed) result.release()->epoch = 2;
}

// The second call needs half as much again as the first.
std::vector<at::Tensor> checkpoints;
void Checkpoints() {
  const int64_t floats = device.is_cuda() ? 512 << 20 : 4 << 20;
  checkpoints.push_back(at::ones({floats}, device));
  at::ones({floats}, device);
}

// Sleeps in a frame that only rbp can unwind, as all do with a libc that keeps frame pointers.
[[gnu::noinline]] void WaitForInput(int fd) {
  void* byte = alloca(fd);
  int64_t result = SYS_read;
  asm volatile("syscall" : "+a"(result) : "D"(fd), "S"(byte), "d"(1) : "rcx", "r11", "memory");
}

void Prefetch(std::promise<void>& ready, int stop) {
  const at::Tensor batch = Ones();
  ready.set_value();
  WaitForInput(stop);
}

void ParkedThread() {
  int stop[2];
  if (pipe(stop) != 0) return;
  std::promise<void> ready;
  std::thread thread(Prefetch, std::ref(ready), stop[0]);
  ready.get_future().wait();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // So that it is likely asleep.
  if (!fixed) return thread.detach();
  close(stop[1]);
  thread.join();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> shapes = {
      {"missing_no_grad", MissingNoGrad}, {"function_static", FunctionStatic},
      {"thread_local", ThreadLocal},      {"cycle", Cycle},
      {"checkpoints", Checkpoints},       {"lost_pointer", LostPointer},
      {"parked_thread", ParkedThread},    {"live_frame", nullptr}};
  device = c10::Device(argv[1]);
  fixed = argc > 3;
  const auto shape = shapes.at(argv[2]);
  Search search;
  for (int k = 0; k < 2; ++k) {
    const vramtrace::Fold fold;
    shape != nullptr ? shape() : AddTrial(search);
  }
  std::cout << vramtrace::Analyze().json();
}
