// `host_scenarios NAME` does one awkward thing, and prints only what must be the same under the
// tracker. Unless it says otherwise, it then keeps a block, to show that the tracker is still at
// work. If HOST_GLIBC is set, it aborts on any other version of glibc.
#pragma once

#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace host {

bool Register(const char* name, void (*scenario)());

#define SCENARIO(name)                                       \
  static void name();                                        \
  static const bool name##_is_known = Register(#name, name); \
  static void name()

// Allocates and frees a tensor, from a stack that depends on `path`.
void Churn(unsigned path = 0);
// Keeps 1 MiB in a global, unless KeepIn has put it elsewhere.
void Keep();
void KeepIn(void** holder);
// These do nothing in an untracked process.
void Snapshot();
void Analyze();
void InFold(void (*work)());

// Runs `work` in a fork, and returns its wait status.
int StatusOfChild(const std::function<void()>& work);

// Threads that each repeat `work` for as long as this lives.
class Crowd {
 public:
  Crowd(int count, const std::function<void(unsigned round)>& work);

 private:
  std::vector<std::jthread> threads_;
};

}  // namespace host
