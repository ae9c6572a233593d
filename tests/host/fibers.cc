// Stacks that are no thread's own, that have no unwind tables, or that are very deep.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/driver/fake_torch/torch.h"
#include "tests/host/host.h"

// Jumps to `body` on the stack that ends at `top`, as if it had been called from `return_address`.
extern "C" [[noreturn]] void EnterFiber(void* top, void (*body)(), uintptr_t return_address);
asm(R"(
  .pushsection .text
EnterFiber:
  mov %rdi, %rsp
  mov %rdx, %rbp
  push %rdx
  jmp *%rsi
  .popsection
)");

namespace host {
namespace {

constexpr size_t kStackBytes = 32 << 10;
constexpr size_t kPage = 4096;

ucontext_t outside;

// With an unreadable page on either side.
char* NewStack() {
  auto* memory = static_cast<char*>(
      mmap(nullptr, kStackBytes + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + kPage, kStackBytes, PROT_READ | PROT_WRITE);
  return memory + kPage;
}

void RunFiber(void (*body)(), char* stack = NewStack(), size_t size = kStackBytes) {
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, size};
  fiber.uc_link = &outside;
  makecontext(&fiber, body, 0);
  swapcontext(&outside, &fiber);
}

void Work() {
  Churn(6);
  Snapshot();
  std::puts("worked");
}

[[gnu::noinline]] void Descend(int depth) {
  depth == 0 ? Work() : Descend(depth - 1);
  asm volatile("");  // No tail call.
}

}  // namespace

SCENARIO(ucontext_fiber) { RunFiber(Work); }

// With no limit on the main thread's stack, its bounds reach down to where the heap once ended.
SCENARIO(small_fiber_in_the_heap) {
  constexpr size_t kSmallStack = 8 << 10;
  Churn();
  const std::vector<std::vector<char>> filler(16, std::vector<char>(64 << 10));
  std::vector<char> memory(kStackBytes + kSmallStack, 7);
  RunFiber([] { Churn(); }, &memory[kStackBytes], kSmallStack);
  std::printf("%td bytes are whole\n", std::count(memory.data(), &memory[kStackBytes], 7));
}

// The thread's own stack still holds the block while a fiber takes the snapshot.
SCENARIO(fold_ends_on_a_fiber) {
  InFold([] {
    [[maybe_unused]] void* volatile block = c10::alloc_cpu(1 << 20);
    RunFiber([] { std::exit(0); });
  });
}

// Coroutine libraries leave anything where the first frame's caller would be.
SCENARIO(fiber_with_no_caller) {
  for (const uintptr_t caller : {uintptr_t{0xdeaddeaddeaddead}, uintptr_t{0x7f0012345678},
                                 uintptr_t{1}, reinterpret_cast<uintptr_t>(&Keep) + 5}) {
    static uintptr_t return_address = 0;
    return_address = caller;
    RunFiber([] {
      const auto body = [] {
        Work();
        setcontext(&outside);
      };
      EnterFiber(NewStack() + kStackBytes, body, return_address);
    });
  }
}

// Generated code has no unwind table, and may use the frame pointer for anything.
SCENARIO(generated_code) {
  // push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret
  constexpr uint8_t kCode[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, kCode, sizeof kCode);
  mprotect(page, kPage, PROT_READ | PROT_EXEC);
  const auto call = reinterpret_cast<void (*)(void (*)(), uintptr_t)>(page);
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  for (const uintptr_t rbp : {uintptr_t{0}, ~uintptr_t{0}, here + 3, here + 64, here - 8192})
    call(Work, rbp);
  munmap(page, kPage);
}

SCENARIO(very_deep_stack) { Descend(100'000); }

}  // namespace host
