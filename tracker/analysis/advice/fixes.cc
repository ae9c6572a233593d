#include "tracker/analysis/advice/fixes.h"

#include "absl/strings/str_replace.h"

namespace vramtrace::rules {
namespace {

using enum Verdict;

// The first row that matches is used, and each verdict ends with one that always does.
struct Rule {
  std::string_view name;
  Verdict verdict;
  uint32_t traits;
  std::string_view in_path;
  std::string_view fix;
};

constexpr Rule kRules[] = {
    {"notebook-output", kRetained, kNotebookOutput, "",
     "The notebook keeps each result as Out[N], _N and _. Run `%vramtrace release out`."},
    {"notebook-traceback", kRetained, kNotebookError, "",
     "The notebook keeps the last error's frames. Run `%vramtrace release traceback`."},
    {"uncaught-exception", kRetained, 0, "sys.last_",
     "The exception that nobody caught keeps its frames, with their locals. If it ended the "
     "program, this is what was in use at that moment."},
    {"stored-exception", kRetained, 0, "tb_frame",
     "An exception's traceback keeps every frame that it passed through, with their locals. Store "
     "its text in {holder} instead, or call traceback.clear_frames(error.__traceback__)."},
    {"cache-on-self", kRetained, 0, "(cache)",
     "The cache keeps its arguments, self included, and its results. Use functools.cached_property "
     "or a cache on the instance, or call cache_clear() after each fold."},
    {"unremoved-hook", kRetained, kPython, "_hooks",
     "A hook was never removed. Keep the handle that registering it returns, and call "
     "handle.remove() as the fold ends."},
    {"exit-callback", kRetained, 0, "atexit",
     "A function registered with atexit lives until the program ends. Call atexit.unregister on it "
     "as the fold ends."},
    {"signal-handler", kRetained, 0, "(the handler of SIG",
     "A signal handler lives until it is replaced. Keep what signal.signal returns, and put that "
     "back as the fold ends."},
    {"context-variable", kRetained, 0, "contextvars[",
     "A context variable keeps its last value. Keep the token that set() returns, and call "
     "reset(token) as the fold ends."},
    {"stack-word", kRetained, 0, "(a word on its stack)",
     "Build with -g, so that the variable can be named. If none holds it, free it where its last "
     "pointer goes out of scope."},
    {"parked-thread", kRetained, kOtherThread, "",
     "A thread that still runs holds it, as {holder}. Stop and join the thread as the fold ends, "
     "or "
     "drop that variable."},
    {"suspended-generator", kRetained, 0, "(suspended)",
     "A generator that has not finished keeps its locals. Drop it from {holder}, or run it to its "
     "end."},
    {"kept-callback", kRetained, 0, "(captured)",
     "A callback in {holder} has captured it. Remove the callback as the fold ends, or capture a "
     "std::weak_ptr."},
    {"kept-callback", kRetained, 0, "(closure)",
     "A function in {holder} has it in its closure. Drop the function as the fold ends, or let it "
     "use a weakref."},
    {"small-view", kRetained, kSmallView, "",
     "A view keeps the whole tensor that it was cut from. Keep a .clone() of it instead."},
    {"missing-no-grad", kRetained, kActivations | kPython, "grad_fn",
     "These outputs carry the graph for a backward pass that never came. Compute them under "
     "torch.no_grad(), or keep .detach() instead."},
    {"missing-no-grad", kRetained, kActivations, "grad_fn",
     "These outputs carry the graph for a backward pass that never came. Compute them under a "
     "torch::NoGradGuard, or keep .detach() instead."},
    {"kept-graph", kRetained, kPython, "grad_fn",
     "These tensors carry their autograd graph. Keep .item() or .detach() instead."},
    {"kept-graph", kRetained, 0, "grad_fn",
     "These tensors carry their autograd graph. Keep .item<double>() or .detach() instead."},
    {"kept-cuda-graph", kRetained, kGraphPool, "",
     "Each CUDA graph in {holder} keeps a private pool. Drop it with its outputs as the fold ends, "
     "or capture every graph into one pool."},
    {"pinned-segment", kRetained, kPinsSegment, "",
     "Each of these was cut from a large cached segment, which cannot be returned while it lives. "
     "Move it to the CPU or drop it from {holder}, or set "
     "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
    {"kept-pointer", kRetained, kFromDriver, "",
     "The pointers in {holder} are kept and never freed. Free each as its fold ends."},
    {"kept-pointer", kRetained, kRawPointer, "",
     "{holder} has plain pointers, so dropping one frees nothing. Delete each as its fold ends, or "
     "keep std::unique_ptr."},
    {"weights-on-device", kRetained, kWeights | kGrowing, "",
     "Each fold's weights stay on the device. Keep a copy on the CPU or on disk in {holder}, or "
     "drop the entry as the fold ends."},
    {"growing", kRetained, kGrowing, "",
     "{holder} gains more in each fold. Keep numbers or CPU copies in it, or clear it as the fold "
     "ends."},
    {"last-fold", kRetained, 0, "",
     "{holder} still holds it after the fold, so the next starts on top of it. Release it as the "
     "fold ends."},

    {"exception-cycle", kCollectable, 0, "tb_frame",
     "A local variable holds an exception whose traceback holds that frame. Delete the variable "
     "before the function returns, or call gc.collect() after each fold."},
    {"saved-on-ctx", kCollectable, 0, "Tensor.grad_fn",
     "A Function keeps its own output on ctx, and the output keeps ctx. Use ctx.save_for_backward "
     "in place of {holder}."},
    {"callback-cycle", kCollectable, kCutSuffices, "",
     "A reference cycle waits for Python's collector. Call gc.collect() after each fold, or break "
     "the cycle at {holder} with a weakref or by clearing it."},
    {"garbage", kCollectable, 0, "",
     "These objects form several reference cycles, which wait for Python's collector. Call "
     "gc.collect() after each fold."},

    {"create-graph", kLeaked, kCycle, "Tensor.grad Tensor.grad_fn",
     "backward(create_graph=True) ties each weight to its own gradient. Use torch.autograd.grad "
     "instead, or call zero_grad(set_to_none=True) as the fold ends."},
    {"hook-cycle", kLeaked, kCycle, "hook",
     "A hook holds the tensor that it is registered on. Capture .detach() or a weak reference "
     "instead, or remove the hook."},
    {"saved-on-ctx", kLeaked, kCycle | kPython, "grad_fn",
     "The autograd graph holds an object that holds the graph. Save tensors with "
     "ctx.save_for_backward or as .detach(), or clear {holder}."},
    {"extension-cycle", kLeaked, kCycle | kPython, "",
     "This cycle passes through an object that Python's collector cannot see into. Clear {holder} "
     "as the fold ends, or make it a weakref."},
    {"shared-ptr-cycle", kLeaked, kCycle, "",
     "These objects own one another. Make {holder} a std::weak_ptr, or reset it as the fold ends."},
    {"lost-reference", kLeaked, kPython, "(a lost reference)",
     "Its reference count is higher than its holders explain. Look for a missing Py_DECREF in the "
     "extension or ctypes call that it was passed to."},
    {"missing-free", kLeaked, kFromDriver, "",
     "Nothing that the program can reach points to it. Free it, with cudaFree or the call that "
     "matches its allocation, before the pointer goes out of scope."},
    {"lost-pointer", kLeaked, 0, "",
     "The object that holds it was never deleted, and no pointer to it is left. Keep it on the "
     "stack or in a std::unique_ptr."},

    {"unknown", kUnknown, 0, "",
     "Start from the line that allocated it, and follow where its result is kept."},
};

}  // namespace

Fix FindFix(const Leak& leak) {
  for (const Rule& rule : kRules) {
    if (rule.verdict == leak.verdict && (leak.traits & rule.traits) == rule.traits &&
        leak.path.find(rule.in_path) != std::string::npos) {
      const char* period = (leak.traits & kEachStep) != 0 ? " step" : " fold";
      return {rule.name, absl::StrReplaceAll(std::string(rule.fix),
                                             {{"{holder}", leak.holder}, {" fold", period}})};
    }
  }
  return {};
}

}  // namespace vramtrace::rules
