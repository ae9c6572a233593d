// Calls are seen through the frame evaluation hook, which works alike in every version, on every
// thread, and for exceptions. It is set before Dynamo's, which calls it, and is taken out while a
// fold runs, so that the program's work goes at full speed.
//
// When the function returns, its caller still holds the result, or the exception and so all its
// locals. A trace function waits for the caller's next line, ends the fold, and removes itself.
#include "hooks/python/fold_function.h"

#include <utility>

#include "hooks/python/code_info.h"
#include "hooks/python/frames.h"
#include "hooks/python/greenlets.h"
#include "hooks/python/models.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::python {
namespace {

// With the hook, each Python call takes native stack. Deeper than this, it steps aside.
constexpr int kDeepestHookedCall = 150;
constexpr int kLongestWrapper = 40;  // In lines run.

enum TraceEvent { kCall = 0, kException = 1, kLine = 2, kReturn = 3 };

// The fold that has returned on this thread and has not ended. Its objects are only compared.
struct ReturnedFold {
  uint32_t fold = 0;
  const Object* result = nullptr;         // Null if it raised.
  const Object* exception = nullptr;      // Being handled when the fold was called.
  TraceFunction program_trace = nullptr;  // A debugger's or a coverage tool's.
  uintptr_t greenlet = 0;                 // The caller's, if the program has greenlets.
  int depth = 0;                          // Of the running frame, below the caller.
  const Object* wrapper = nullptr;        // The code of the one that is being waited for.
  int wrapper_lines = 0;
  bool is_unwinding = false;  // Its exception has reached a frame, and no line has run since.
};

constinit EvalFunction next_eval = nullptr;
constinit thread_local int hooked_calls = 0;
constinit thread_local ReturnedFold returned;
constinit thread_local const Object* loop_code = nullptr;

Object* Evaluate(Thread* thread, void* frame, int is_throwing);
int Trace(Object* argument, Object* frame, int event, Object* value);

const Object* HandledException() {
  Object* parts[3] = {};
  py.PyErr_GetExcInfo(&parts[0], &parts[1], &parts[2]);
  for (Object* part : parts) py.Py_DecRef(part);
  return parts[1];
}

TraceFunction CurrentTrace() {
  return FieldOf<TraceFunction>(py.PyThreadState_Get(), py.layout.thread.trace_function);
}

// The argument stays, so sys.gettrace() is unchanged.
void SetTrace(TraceFunction function) {
  const QuietScope quiet;
  Object* argument = FieldOf(py.PyThreadState_Get(), py.layout.thread.trace_object);
  py.Py_IncRef(argument);
  py.PyEval_SetTrace(function, argument);
  py.Py_DecRef(argument);
}

// A decorator's wrapper holds the arguments and the result until it returns. A function that turns
// out to loop over the folds, or to run for long, is the program's own loop and no wrapper.
bool IsDecorator(const Object* code) {
  return code != loop_code && ((FlagsOf(code) & kHasVarArgs) != 0 || HasFreeVariables(code));
}

bool IsTimeToEnd(const Object* code, int event, const Object* value) {
  const bool is_wrapper = IsDecorator(code);
  returned.wrapper = is_wrapper && event == kLine ? code : nullptr;
  // From 3.12, a handler's first line may begin before the exception counts as being handled.
  if (std::exchange(returned.is_unwinding, false) && event == kLine) return false;
  if (event == kReturn) {
    // Python 3.12 gives None, and not null, for a frame that an exception passes through.
    if (py.layout.minor == 12 && returned.result == nullptr && value == py._Py_NoneStruct)
      return false;
    // The frame's locals still live, and may be what holds the earlier folds' leftovers.
    const bool passes_result =
        value == returned.result && (is_wrapper || value != py._Py_NoneStruct);
    return value != nullptr && !passes_result;
  }
  if (is_wrapper && ++returned.wrapper_lines <= kLongestWrapper) return false;
  if (is_wrapper) loop_code = code;
  return returned.result != nullptr || HandledException() == returned.exception;
}

// Whether the event is of another greenlet, while the caller's is in a wrapper or a call that has
// the result. Any other switch, and the greenlet's end, hand on the result as a return would.
bool IsCallerSuspended(const Object* frame) {
  if (returned.greenlet == 0) return false;
  const uintptr_t running = GreenletOf(Frame::In(frame));
  if (running != returned.greenlet && (returned.depth > 0 || returned.wrapper != nullptr))
    return true;
  returned.greenlet = running;
  return false;
}

void Follow(const Object* frame, int event, const Object* value) {
  if (event == kCall) {
    ++returned.depth;
  } else if (event == kReturn && returned.depth > 0) {
    --returned.depth;
  } else if (event == kException && returned.depth == 0) {
    returned.is_unwinding = returned.result == nullptr && py.layout.minor >= 12;
  } else if ((event == kLine || event == kReturn) && returned.depth == 0 &&
             IsTimeToEnd(Frame::In(frame).code(), event, value)) {
    EndReturnedFold();
  }
}

int Trace(Object* argument, Object* frame, int event, Object* value) {
  const TraceFunction program_trace = returned.program_trace;
  if (!IsCallerSuspended(frame)) Follow(frame, event, value);
  return program_trace != nullptr ? program_trace(argument, frame, event, value) : 0;
}

// Swaps the evaluation function, unless another tool has put in its own.
bool SwapEval(EvalFunction from, EvalFunction to) {
  Interpreter* interpreter = py.PyInterpreterState_Get();
  if (py._PyInterpreterState_GetEvalFrameFunc(interpreter) != from) return false;
  py._PyInterpreterState_SetEvalFrameFunc(interpreter, to);
  return true;
}

Object* EvaluateUnhooked(Thread* thread, void* frame, int is_throwing) {
  const bool is_out = SwapEval(Evaluate, next_eval);
  Object* result = next_eval(thread, frame, is_throwing);
  if (is_out) SwapEval(next_eval, Evaluate);
  return result;
}

// With a second thread the hook must stay, or that thread's folds would be missed. Autograd's
// workers are known to Python too, but run none of it by themselves.
bool IsAlone(const Thread* thread) {
  for (Thread* other = py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Get());
       other != nullptr; other = py.PyThreadState_Next(other)) {
    if (other != thread && Frame::InnermostOf(other)) return false;
  }
  return true;
}

// Counts again, since `hooked_calls` may include those of suspended greenlets, which take no stack.
[[gnu::noinline]] int CountCalls(const Thread* thread) {
  int calls = 0;
  for (Frame frame = Frame::InnermostOf(thread); frame && calls < kDeepestHookedCall;
       frame = frame.Caller())
    ++calls;
  return calls;
}

Object* EvaluateCall(Thread* thread, void* frame, int is_throwing) {
  if (py.layout.minor == 10) return next_eval(thread, frame, is_throwing);
  const int outer_calls = hooked_calls < kDeepestHookedCall ? hooked_calls : CountCalls(thread);
  hooked_calls = outer_calls + 1;
  const bool is_too_deep = outer_calls == kDeepestHookedCall;
  Object* result = (is_too_deep ? EvaluateUnhooked : next_eval)(thread, frame, is_throwing);
  hooked_calls = outer_calls;
  return result;
}

[[gnu::noinline]] Object* EvaluateFold(Thread* thread, void* frame, int is_throwing) {
  // A wrapper that is only suspended while another greenlet calls the function is no loop.
  if (returned.wrapper != nullptr &&
      (returned.greenlet == 0 || returned.greenlet == GreenletOf(Frame::InnermostOf(thread))))
    loop_code = returned.wrapper;
  EndReturnedFold();
  uint32_t fold = 0;
  uintptr_t greenlet = 0;
  Guarded([&] {
    const Frame caller = Frame::InnermostOf(thread);
    if (HasGreenlets()) greenlet = caller ? GreenletOf(caller) : AddressOf(frame);
    fold = session::BeginFold("", greenlet);
  });
  if (fold == 0) return EvaluateCall(thread, frame, is_throwing);
  ForgetModels();
  const Object* exception = HandledException();
  const bool is_alone = greenlet == 0 && IsAlone(thread);  // Any greenlet may begin a fold.
  Object* result = (is_alone ? EvaluateUnhooked : next_eval)(thread, frame, is_throwing);
  if (IsRunning()) EndFoldAfterReturn(fold, result, exception);
  return result;
}

Object* Evaluate(Thread* thread, void* frame, int is_throwing) {
  uint32_t flags = 0;
  Guarded([&] { flags = InfoOf(Frame(AddressOf(frame)).code()).flags; });
  if ((flags & kIsFold) != 0) return EvaluateFold(thread, frame, is_throwing);
  return EvaluateCall(thread, frame, is_throwing);
}

}  // namespace

[[gnu::noinline]] void EndReturnedFold() {
  if (returned.fold == 0) return;
  const ReturnedFold ended = std::exchange(returned, {});
  if (CurrentTrace() == Trace) SetTrace(ended.program_trace);
  Guarded([&] { session::EndFold(ended.fold); });
}

void EndFoldAfterReturn(uint32_t fold, const Object* result, const Object* exception) {
  // Another greenlet's may still be waiting. Ending it must leave the pending exception alone.
  if (returned.fold != 0) {
    const QuietScope quiet;
    EndReturnedFold();
  }
  returned = {fold, result, exception, CurrentTrace()};
  Guarded([] { returned.greenlet = CurrentGreenlet(); });
  SetTrace(Trace);
}

void WatchFoldFunction() {
  next_eval = py._PyInterpreterState_GetEvalFrameFunc(py.PyInterpreterState_Get());
  SwapEval(next_eval, Evaluate);
}

}  // namespace vramtrace::python
