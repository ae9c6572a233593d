// Makes events fast, by calling LibTorch's CPU allocator from 1,024 stacks. It prints its memory as
// it goes, and last what a report must say of it, each as a line of JSON.
//
//   events grow BLOCKS exit|kill     keeps ever more blocks, up to this many
//   events churn EVENTS exit|kill    frees and allocates, with 10,000 blocks live
//   events vary EVENTS exit          the same with blocks of random sizes, and no last line
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace c10 {
void* alloc_cpu(size_t size);
void free_cpu(void* data);
}  // namespace c10

namespace {

constexpr int kDepth = 10;
constexpr size_t kBlockBytes = 64;
constexpr size_t kMostVariedBytes = 64 << 10;
constexpr int64_t kLiveInChurn = 10'000;
constexpr int64_t kSamples = 100;
constexpr size_t kPeakBytes = 64 << 20;
constexpr size_t kLateBytes = 3 << 20;

std::vector<void*>& blocks = *new std::vector<void*>;  // It still holds them at exit.
volatile int turns[2];
size_t next_bytes = kBlockBytes;

// Each bit of `path` picks one of two calls. What follows each keeps the compiler from merging
// them.
[[gnu::noinline]] void* Allocate(uint64_t path, int depth = kDepth) {
  if (depth == 0) return c10::alloc_cpu(next_bytes);
  if (path & 1) {
    void* data = Allocate(path >> 1, depth - 1);
    turns[1] = depth;
    return data;
  }
  void* data = Allocate(path >> 1, depth - 1);
  turns[0] = 0;
  return data;
}

void PrintMemory(int64_t count) {
  int64_t resident = 0;
  int64_t peak = 0;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> resident;
    if (word == "VmHWM:") status >> peak;
  }
  std::printf("{\"count\": %ld, \"resident\": %ld, \"peak\": %ld}\n", count, resident << 10,
              (peak > resident ? peak : resident) << 10);
}

void Grow(int64_t count) {
  blocks.reserve(count);
  // The fixed part includes every stack, and a log that is in use.
  for (int64_t i = 0; i < count; ++i) c10::free_cpu(Allocate(i));
  for (int64_t sample = 0, made = 0; sample <= kSamples; ++sample) {
    while (made < count * sample / kSamples) blocks.push_back(Allocate(made++));
    PrintMemory(made);
  }
}

void Churn(int64_t events, bool is_varied) {
  for (int64_t i = 0; i < kLiveInChurn; ++i) blocks.push_back(Allocate(i));
  uint64_t random = 1;
  for (int64_t sample = 1, made = kLiveInChurn; sample <= kSamples; ++sample) {
    for (; made < events * sample / kSamples; made += 2) {
      random = random * 6364136223846793005 + 1442695040888963407;
      void*& block = blocks[(random >> 32) % kLiveInChurn];
      c10::free_cpu(block);
      if (is_varied) next_bytes = 1 + (random >> 12) % kMostVariedBytes;
      block = Allocate(random >> 54);
    }
    PrintMemory(made);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "usage: events grow|churn|vary COUNT exit|kill\n");
    return 2;
  }
  const std::string mode = argv[1];
  const int64_t count = std::atoll(argv[2]);
  mode == "grow" ? Grow(count) : Churn(count, mode == "vary");
  if (mode == "vary") return 0;

  // These come when a bounded log is long since full.
  const size_t small = blocks.size() * kBlockBytes;
  c10::free_cpu(c10::alloc_cpu(kPeakBytes));
  blocks.push_back(c10::alloc_cpu(kLateBytes));
  std::printf("{\"live_bytes\": %zu, \"peak_bytes\": %zu}\n", small + kLateBytes,
              small + kPeakBytes);
  std::fflush(stdout);
  if (std::string(argv[3]) == "kill") std::raise(SIGKILL);
}
