#include "tracker/shim/folds/call_path.h"

#include <algorithm>

#include "tracker/shim/runtime/hash.h"

namespace vramtrace::folds {
namespace {

uint64_t FunctionOf(const Call& call) { return call.flow ? call.flow->id : 0; }

bool IsAlike(const Call& a, const Call& b) {
  return FunctionOf(a) == FunctionOf(b) && a.position == b.position;
}

bool IsTopLevel(const Call& call) { return call.flow && call.flow->function == "<module>"; }

// A compiler that unrolls a loop leaves several calls of the function that builds and trains.
bool IsUnrolled(const CallPath& earlier, const CallPath& now) {
  const size_t shared = SharedCalls(earlier, now);
  return shared < earlier.shared_with_training && earlier.calls.size() == now.calls.size() &&
         shared < now.calls.size() &&
         std::equal(now.calls.begin() + shared + 1, now.calls.end(),
                    earlier.calls.begin() + shared + 1, IsAlike);
}

}  // namespace

CallPath NativeCallPath(std::span<const uintptr_t> return_addresses) {
  CallPath path{.text = "a torch::nn::Module is built"};
  for (auto at = return_addresses.rbegin(); at != return_addresses.rend(); ++at)
    path.calls.push_back({*at});
  return path;
}

size_t SharedCalls(const CallPath& a, const CallPath& b) {
  return std::mismatch(a.calls.begin(), a.calls.end(), b.calls.begin(), b.calls.end(), IsAlike)
             .first -
         a.calls.begin();
}

uint64_t CallPath::Key() const {
  uint64_t key = 0;
  for (const Call& call : calls) {
    key = Mix(key, FunctionOf(call));
    if (call.is_in_module) break;
    key = Mix(key, call.position);
  }
  return key;
}

std::optional<Loop> FindLoop(const CallPath& earlier, const CallPath& now) {
  const std::vector<Call>& before = earlier.calls;
  const auto [then, here] = std::mismatch(
      before.begin(), before.end(), now.calls.begin(), now.calls.end(),
      [](auto& a, auto& b) { return a.invocation != 0 && a.invocation == b.invocation; });
  if (then == before.begin()) {
    const bool is_same = earlier.Key() == now.Key() || IsUnrolled(earlier, now);
    return is_same ? std::optional(Loop{}) : std::nullopt;
  }
  const Loop loop{static_cast<size_t>(then - before.begin()) - 1};
  const uint64_t from = then[-1].position;
  const uint64_t to = here[-1].position;
  if (from != to)
    return here[-1].flow->NeedsAnotherPass(from, to) ? std::optional(loop) : std::nullopt;
  // A shell that runs one cell after another is not the program's loop.
  const auto [a, b] = std::mismatch(then, before.end(), here, now.calls.end(), IsAlike);
  const bool is_other_script = std::any_of(a, before.end(), IsTopLevel) &&
                               std::any_of(b, now.calls.end(), IsTopLevel) &&
                               FunctionOf(*std::find_if(a, before.end(), IsTopLevel)) !=
                                   FunctionOf(*std::find_if(b, now.calls.end(), IsTopLevel));
  return is_other_script ? std::nullopt : std::optional(loop);
}

}  // namespace vramtrace::folds
