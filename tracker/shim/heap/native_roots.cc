#include "tracker/shim/heap/native_roots.h"

#include <algorithm>

#include "tracker/shim/arch/frames.h"
#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/heap/threads.h"
#include "tracker/shim/runtime/safe_read.h"
#include "tracker/shim/stack/frame_rule.h"

namespace vramtrace::heap {
namespace {

using format::NodeKind;
using stack::FrameRule;
using stack::LoadedModule;

// Allocators' tables point at what they manage, and own none of it.
constexpr std::string_view kAllocators[] = {"libc.so", "ld-linux", "libc10_cuda.so"};

// How much of a stack is scanned if its stack pointer is not known: the usual `ulimit -s`.
constexpr size_t kMostUnwalkedBytes = 8 << 20;

class RootScan {
 public:
  RootScan(const stack::ModuleList& modules, const MemoryMap& map, RawGraph& graph,
           Scanner& scanner)
      : modules_(modules), map_(map), graph_(graph), scanner_(scanner) {}

  void ScanGlobals() {
    for (const LoadedModule& module : modules_.modules) {
      if (OwnsNothing(module)) continue;
      const NodeId root = AddRoot(NodeKind::kGlobals, &module, 0);
      for (const Range& data : module.data) {
        scanner_.Scan({root, data, module.bias, format::Evidence::kScanned, IsInterpreter(module)});
      }
    }
  }

  void ScanThread(const ThreadState& state) {
    const pid_t thread = state.id;
    const uintptr_t pointer = state.pointer;
    ScanThreadLocals(thread, pointer);
    const bool has_frames = AreRegistersCurrent(state, modules_);
    const bool is_walked = has_frames && ScanFrames(thread, *state.registers, pointer);
    if (!is_walked && !state.is_caller) graph_.unwalked_threads.push_back(pointer);
    // What is left is the stack of a thread that is running, or that has gone over to a fiber.
    for (const Mapping& mapping : map_.mappings()) {
      if (state.is_main ? !mapping.is_main_stack : !mapping.range.Contains(pointer)) continue;
      if (has_frames && mapping.range.Contains(state.registers->sp)) continue;
      const uintptr_t top = state.is_main ? mapping.range.end : pointer;
      ScanWithoutFrames(thread, {std::max(mapping.range.begin, top - kMostUnwalkedBytes), top});
    }
  }

 private:
  static bool OwnsNothing(const LoadedModule& module) {
    return module.is_shim || IsCudaLibrary(module.name()) ||
           std::any_of(std::begin(kAllocators), std::end(kAllocators),
                       [&](auto prefix) { return module.name().starts_with(prefix); });
  }

  // A program that links the interpreter into itself has holders of its own beside it.
  bool IsInterpreter(const LoadedModule& module) const {
    return module.range.Contains(graph_.interpreter.begin) &&
           module.name().find("python") != std::string_view::npos;
  }

  NodeId AddRoot(NodeKind kind, const LoadedModule* module, pid_t thread, uintptr_t pc = 0) {
    format::Node root{.kind = kind, .id = static_cast<uint64_t>(thread)};
    if (module != nullptr) root.module = module - modules_.modules.data() + 1;
    if (module != nullptr && pc != 0) root.position = pc - module->bias;
    return graph_.Add(root);
  }

  void ScanThreadLocals(pid_t thread, uintptr_t pointer) {
    for (const LoadedModule& module : modules_.modules) {
      const Range block = ThreadLocalsOf(pointer, module);
      if (block.begin == 0 || OwnsNothing(module)) continue;
      scanner_.Scan({AddRoot(NodeKind::kThreadLocals, &module, thread), block, block.begin,
                     format::Evidence::kScanned, IsInterpreter(module)});
    }
  }

  void ScanWithoutFrames(pid_t thread, Range range) {
    scanner_.Scan({AddRoot(NodeKind::kNativeFrame, nullptr, thread), range, range.end,
                   format::Evidence::kLeftover});
  }

  struct Call {
    Registers at;
    FrameRule rule;
    uintptr_t cfa;
  };

  // Appends the calls from `at` outwards. Returns where it got stuck, unless it reached the end.
  static std::optional<Registers> WalkCalls(Registers at, uintptr_t top, std::vector<Call>& calls) {
    for (;;) {
      const FrameRule rule = stack::FindFrameRule(at.pc);
      if (rule.kind == FrameRule::kOutermost) return std::nullopt;
      const uintptr_t cfa =
          (rule.kind == FrameRule::kFromStackPointer ? at.sp : at.saved[arch::kFramePointer]) +
          rule.cfa_offset;
      if (rule.kind == FrameRule::kComplex || cfa <= at.sp || cfa > top) return at;
      calls.push_back({at, rule, cfa});
      for (const uint8_t reg : arch::kCalleeSaved) {
        if (rule.saved[reg] != 0) at.saved[reg] = SafeWord(cfa + rule.saved[reg]);
      }
      at.pc = SafeWord(cfa - arch::kReturnAddressBelowCfa) - 1;
      at.sp = cfa;
    }
  }

  // The kernel does not show a sleeping thread's frame pointer. It is taken to be the nearest slot
  // beside a return address from which the walk reaches the thread's outermost frame.
  bool WalkWithoutFramePointer(Registers at, uintptr_t top, std::vector<Call>& calls) const {
    constexpr size_t kLargestFrame = 4096;
    const size_t known = calls.size();
    for (uintptr_t place = (at.sp + arch::kStackAlignment - 1) & -arch::kStackAlignment;
         place < at.sp + kLargestFrame; place += arch::kStackAlignment) {
      const uintptr_t cfa = place + arch::kFramePointerBelowCfa;
      if (modules_.Find(SafeWord(cfa - arch::kReturnAddressBelowCfa)) == nullptr) continue;
      at.saved[arch::kFramePointer] = place;
      if (!WalkCalls(at, top, calls)) return true;
      calls.resize(known);
    }
    return false;
  }

  // Returns whether it reached the thread's first call.
  bool ScanFrames(pid_t thread, const Registers& at, uintptr_t thread_pointer) {
    const Mapping* stack = map_.Find(at.sp);
    if (stack == nullptr) return false;
    const uintptr_t top = stack->range.Contains(thread_pointer) && thread_pointer > at.sp
                              ? thread_pointer
                              : stack->range.end;
    std::vector<Call> calls;
    std::optional<Registers> stuck = WalkCalls(at, top, calls);
    if (stuck && stuck->saved[arch::kFramePointer] == 0 &&
        WalkWithoutFramePointer(*stuck, top, calls))
      stuck.reset();
    for (const Call& call : calls) ScanFrame(thread, call.at, call.rule, call.cfa);
    if (stuck)
      ScanWithoutFrames(thread, {stuck->sp, std::min(top, stuck->sp + kMostUnwalkedBytes)});
    return !stuck;
  }

  // A frame's own values are below the registers that it saved, and in those registers.
  void ScanFrame(pid_t thread, const Registers& at, const FrameRule& rule, uintptr_t cfa) {
    const LoadedModule* module = modules_.Find(at.pc);
    if (module != nullptr && OwnsNothing(*module)) return;
    const bool is_interpreter = module != nullptr && IsInterpreter(*module);
    const auto evidence = is_interpreter ? format::Evidence::kLeftover : format::Evidence::kScanned;
    const NodeId frame = AddRoot(NodeKind::kNativeFrame, module, thread, at.pc);
    int32_t lowest_slot = -arch::kReturnAddressBelowCfa;
    for (const uint8_t reg : arch::kCalleeSaved) {
      if (rule.saved[reg] == 0) continue;
      lowest_slot = std::min(lowest_slot, rule.saved[reg]);
      scanner_.ScanWord(at.saved[reg], {.from = frame, .evidence = evidence, .in_register = reg},
                        is_interpreter);
    }
    scanner_.Scan({frame, {at.sp, cfa + lowest_slot}, cfa, evidence, is_interpreter});
  }

  const stack::ModuleList& modules_;
  const MemoryMap& map_;
  RawGraph& graph_;
  Scanner& scanner_;
};

}  // namespace

void ScanNativeRoots(const StillProcess& process, const MemoryMap& map, RawGraph& graph,
                     Scanner& scanner) {
  RootScan scan(*process.modules, map, graph, scanner);
  scan.ScanGlobals();
  for (const ThreadState& thread : process.threads) {
    if (!thread.is_own) scan.ScanThread(thread);
  }
}

}  // namespace vramtrace::heap
