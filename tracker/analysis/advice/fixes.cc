#include "tracker/analysis/advice/fixes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace vramtrace::advice {
namespace {

using analysis::Path;
using analysis::PathStep;
using analysis::Reference;
using analysis::StepSource;
using analysis::Verdict;
using enum Verdict;

// Tests of a path, and of its steps.

template <bool (*kTest)(const PathStep&)>
bool Any(const Path& path) {
  return std::ranges::any_of(path.steps, kTest);
}

template <Reference::Kind kKind>
bool Takes(const PathStep& step) {
  return step.Has(kKind);
}

template <StepSource::Kind kKind>
bool StartsAt(const PathStep& step) {
  return step.source.kind == kKind;
}

// The attribute or global that the step takes first, or "".
std::string_view MemberOf(const PathStep& step) {
  if (step.references.empty()) return {};
  const Reference& first = step.references.front();
  const bool is_member = first.kind == Reference::kAttribute || first.kind == Reference::kGlobal;
  return is_member ? first.name : std::string_view();
}

bool IsLastException(const PathStep& step) {
  return step.source == StepSource{StepSource::kModule, "sys"} &&
         MemberOf(step).starts_with("last_");
}

bool IsTracebackFrame(const PathStep& step) { return MemberOf(step) == "tb_frame"; }

bool IsExitCallbacks(const PathStep& step) {
  return step.source == StepSource{StepSource::kInterpreter, "atexit"};
}

bool IsSuspended(const PathStep& step) {
  return step.source.kind == StepSource::kSuspendedFunction || step.Has(Reference::kGeneratorFrame);
}

bool IsGradFn(const PathStep& step) {
  return step.Has(Reference::kGradFn) || MemberOf(step) == "grad_fn";
}

// One of the dicts in which PyTorch keeps the hooks of modules, tensors and optimizers.
bool IsHookTable(const PathStep& step) {
  constexpr std::string_view kStarts[] = {
      "_forward_",   "_backward_", "_state_dict_", "_load_state_dict_", "_post_accumulate_grad_",
      "_optimizer_", "_global_"};
  const std::string_view name = MemberOf(step);
  return name.ends_with("_hooks") && std::ranges::any_of(kStarts, [&](std::string_view start) {
           return name.starts_with(start);
         });
}

bool IsHook(const PathStep& step) {
  return step.Has(Reference::kHook) || IsHookTable(step) || step.source.name == "BackwardHook";
}

// A cycle has no first step, so its last leads on to its first.
bool HasGradWithGraph(const Path& cycle) {
  const std::vector<PathStep>& steps = cycle.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].Has(Reference::kGrad) && steps[(i + 1) % steps.size()].Has(Reference::kGradFn))
      return true;
  }
  return false;
}

// The first row that matches is used, and each verdict ends with one that always does.
struct Rule {
  std::string_view name;
  Verdict verdict;
  uint32_t traits;            // All of them are needed.
  bool (*test)(const Path&);  // May be null.
  std::string_view fix;
};

constexpr Rule kRules[] = {
    {"notebook-output", kRetained, kNotebookOutput, nullptr,
     "The notebook keeps each result as Out[N], _N and _. Run `%vramtrace release out`."},
    {"notebook-traceback", kRetained, kNotebookError, nullptr,
     "The notebook keeps the last error's frames. Run `%vramtrace release traceback`."},
    {"uncaught-exception", kRetained, 0, Any<IsLastException>,
     "The exception that nobody caught keeps its frames, with their locals. If it ended the "
     "program, this is what was in use at that moment."},
    {"stored-exception", kRetained, 0, Any<IsTracebackFrame>,
     "An exception's traceback keeps every frame that it passed through, with their locals. Store "
     "its text in {holder} instead, or call traceback.clear_frames(error.__traceback__)."},
    {"cache-on-self", kRetained, 0, Any<Takes<Reference::kCache>>,
     "The cache keeps its arguments, self included, and its results. Use functools.cached_property "
     "or a cache on the instance, or call cache_clear() after each fold."},
    {"unremoved-hook", kRetained, kPython, Any<IsHookTable>,
     "A hook was never removed. Keep the handle that registering it returns, and call "
     "handle.remove() as the fold ends."},
    {"exit-callback", kRetained, 0, Any<IsExitCallbacks>,
     "A function registered with atexit lives until the program ends. Call atexit.unregister on it "
     "as the fold ends."},
    {"signal-handler", kRetained, 0, Any<Takes<Reference::kSignalHandler>>,
     "A signal handler lives until it is replaced. Keep what signal.signal returns, and put that "
     "back as the fold ends."},
    {"context-variable", kRetained, 0, Any<StartsAt<StepSource::kContextVariables>>,
     "A context variable keeps its last value. Keep the token that set() returns, and call "
     "reset(token) as the fold ends."},
    {"stack-word", kRetained, 0, Any<Takes<Reference::kStackWord>>,
     "Build with -g, so that the variable can be named. If none holds it, free it where its last "
     "pointer goes out of scope."},
    {"parked-thread", kRetained, kOtherThread, nullptr,
     "A thread that still runs holds it, as {holder}. Stop and join the thread as the fold ends, "
     "or drop that variable."},
    {"suspended-generator", kRetained, 0, Any<IsSuspended>,
     "A generator that has not finished keeps its locals. Drop it from {holder}, or run it to its "
     "end."},
    {"kept-callback", kRetained, 0, Any<Takes<Reference::kCapture>>,
     "A callback in {holder} has captured it. Remove the callback as the fold ends, or capture a "
     "std::weak_ptr."},
    {"kept-callback", kRetained, 0, Any<Takes<Reference::kCell>>,
     "A function in {holder} has it in its closure. Drop the function as the fold ends, or let it "
     "use a weakref."},
    {"small-view", kRetained, kSmallView, nullptr,
     "A view keeps the whole tensor that it was cut from. Keep a .clone() of it instead."},
    {"missing-no-grad", kRetained, kActivations | kPython, Any<IsGradFn>,
     "These outputs carry the graph for a backward pass that never came. Compute them under "
     "torch.no_grad(), or keep .detach() instead."},
    {"missing-no-grad", kRetained, kActivations, Any<IsGradFn>,
     "These outputs carry the graph for a backward pass that never came. Compute them under a "
     "torch::NoGradGuard, or keep .detach() instead."},
    {"kept-graph", kRetained, kPython, Any<IsGradFn>,
     "These tensors carry their autograd graph. Keep .item() or .detach() instead."},
    {"kept-graph", kRetained, 0, Any<IsGradFn>,
     "These tensors carry their autograd graph. Keep .item<double>() or .detach() instead."},
    {"kept-cuda-graph", kRetained, kGraphPool, nullptr,
     "Each CUDA graph in {holder} keeps a private pool. Drop it with its outputs as the fold ends, "
     "or capture every graph into one pool."},
    {"pinned-segment", kRetained, kPinsSegment, nullptr,
     "Each of these was cut from a large cached segment, which cannot be returned while it lives. "
     "Move it to the CPU or drop it from {holder}, or set "
     "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
    {"kept-pointer", kRetained, kFromDriver, nullptr,
     "The pointers in {holder} are kept and never freed. Free each as its fold ends."},
    {"kept-pointer", kRetained, kRawPointer, nullptr,
     "{holder} has plain pointers, so dropping one frees nothing. Delete each as its fold ends, or "
     "keep std::unique_ptr."},
    {"weights-on-device", kRetained, kWeights | kGrowing, nullptr,
     "Each fold's weights stay on the device. Keep a copy on the CPU or on disk in {holder}, or "
     "drop the entry as the fold ends."},
    {"growing", kRetained, kGrowing, nullptr,
     "{holder} gains more in each fold. Keep numbers or CPU copies in it, or clear it as the fold "
     "ends."},
    {"last-fold", kRetained, 0, nullptr,
     "{holder} still holds it after the fold, so the next starts on top of it. Release it as the "
     "fold ends."},

    {"exception-cycle", kCollectable, 0, Any<IsTracebackFrame>,
     "A local variable holds an exception whose traceback holds that frame. Delete the variable "
     "before the function returns, or call gc.collect() after each fold."},
    {"saved-on-ctx", kCollectable, 0, Any<Takes<Reference::kGradFn>>,
     "A Function keeps its own output on ctx, and the output keeps ctx. Use ctx.save_for_backward "
     "in place of {holder}."},
    {"callback-cycle", kCollectable, kCutSuffices, nullptr,
     "A reference cycle waits for Python's collector. Call gc.collect() after each fold, or break "
     "the cycle at {holder} with a weakref or by clearing it."},
    {"garbage", kCollectable, 0, nullptr,
     "These objects form several reference cycles, which wait for Python's collector. Call "
     "gc.collect() after each fold."},

    {"create-graph", kLeaked, kCycle, HasGradWithGraph,
     "backward(create_graph=True) ties each weight to its own gradient. Use torch.autograd.grad "
     "instead, or call zero_grad(set_to_none=True) as the fold ends."},
    {"hook-cycle", kLeaked, kCycle, Any<IsHook>,
     "A hook holds the tensor that it is registered on. Capture .detach() or a weak reference "
     "instead, or remove the hook."},
    {"saved-on-ctx", kLeaked, kCycle | kPython, Any<IsGradFn>,
     "The autograd graph holds an object that holds the graph. Save tensors with "
     "ctx.save_for_backward or as .detach(), or clear {holder}."},
    {"extension-cycle", kLeaked, kCycle | kPython, nullptr,
     "This cycle passes through an object that Python's collector cannot see into. Clear {holder} "
     "as the fold ends, or make it a weakref."},
    {"shared-ptr-cycle", kLeaked, kCycle, nullptr,
     "These objects own one another. Make {holder} a std::weak_ptr, or reset it as the fold ends."},
    {"lost-reference", kLeaked, kPython, Any<StartsAt<StepSource::kLostReference>>,
     "Its reference count is higher than its holders explain. Look for a missing Py_DECREF in the "
     "extension or ctypes call that it was passed to."},
    {"missing-free", kLeaked, kFromDriver, nullptr,
     "Nothing that the program can reach points to it. Free it, with cudaFree or the call that "
     "matches its allocation, before the pointer goes out of scope."},
    {"lost-pointer", kLeaked, 0, nullptr,
     "The object that holds it was never deleted, and no pointer to it is left. Keep it on the "
     "stack or in a std::unique_ptr."},

    {"unknown", kUnknown, 0, nullptr,
     "Start from the line that allocated it, and follow where its result is kept."},
};

}  // namespace

std::string HolderAtCut(const Path* path) {
  if (path == nullptr || path->steps.empty()) return "its holder";
  const std::vector<PathStep>& steps = path->steps;
  size_t end = path->cut.value_or(0) + 1;
  if (end > 1 && steps[end - 1].IsItem()) --end;
  size_t start = end - 1;
  while (start > 0 && steps[start].IsItem()) --start;
  PathStep first = steps[start];
  // The main script's globals need no prefix.
  constexpr std::string_view kMain = "__main__";
  if (first.source.kind == StepSource::kModule && first.source.name == kMain) {
    first.source = {StepSource::kBinary};
  } else if (first.source.kind == StepSource::kModule &&
             first.source.name.starts_with("__main__.")) {
    first.source.name.erase(0, kMain.size() + 1);
  }
  std::string text = Spelling(first);
  for (size_t i = start + 1; i < end; ++i) text += Spelling(steps[i]);
  return "`" + text + "`";
}

std::string FixForHeldModel(const analysis::Release& release, const analysis::Finding& finding) {
  // The other rules know more of the holder.
  if (finding.rule != "last-fold" || finding.holders.empty()) return finding.fix;
  std::vector<std::string> holders;
  for (const Path& path : finding.holders) {
    if (!path.is_branch) holders.push_back(HolderAtCut(&path));
  }
  return absl::StrCat("Letting go of `", release.variable, "` frees nothing by itself. Release ",
                      absl::StrJoin(holders, " and "), " too, before the next model is built.");
}

Fix FindFix(const Facts& facts) {
  for (const Rule& rule : kRules) {
    if (rule.verdict != facts.verdict || (facts.traits & rule.traits) != rule.traits) continue;
    if (rule.test != nullptr && (facts.path == nullptr || !rule.test(*facts.path))) continue;
    // The holder's own name may have the word too, so both are replaced in one pass.
    const char* period = (facts.traits & kEachStep) != 0 ? " step" : " fold";
    return {rule.name,
            absl::StrReplaceAll(std::string(rule.fix),
                                {{"{holder}", HolderAtCut(facts.path)}, {" fold", period}})};
  }
  return {};
}

}  // namespace vramtrace::advice
