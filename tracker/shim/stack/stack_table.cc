#include "tracker/shim/stack/stack_table.h"

namespace vramtrace::stack {
namespace {

// Hashes include the addresses of Python's models, so new ones keep coming while stacks do not.
constexpr size_t kMaxHashes = 1 << 18;

// `wanted` is indexed by id.
template <class Record>
std::vector<Record> Select(const std::vector<Record>& records, const std::vector<bool>& wanted) {
  std::vector<Record> selected;
  for (const Record& record : records) {
    if (wanted[record.id]) selected.push_back(record);
  }
  return selected;
}

}  // namespace

template <class Record, class Index>
uint32_t StackTable::Add(Record record, const typename Index::key_type& key, Index& index,
                         std::vector<Record>& records) {
  const auto [entry, is_new] = index.try_emplace(key, records.size() + 1);
  if (is_new) {
    record.id = entry->second;
    format::Encode(record, new_records_.emplace_back());
    records.push_back(std::move(record));
  }
  return entry->second;
}

uint32_t StackTable::InternModule(const format::Module& module) {
  return Add(module, module.path + '\0' + module.build_id, module_ids_, modules_);
}

uint32_t StackTable::InternFrame(const format::Frame& f) {
  return Add(f, {f.caller, f.module, f.code, f.position, f.is_entry}, frame_ids_, frames_);
}

uint32_t StackTable::InternNative(const DescribedStack& described) {
  uint32_t id = 0;
  for (size_t i = described.return_addresses.size(); i-- > 0;) {
    format::Frame frame{.caller = id, .position = described.return_addresses[i] - 1};
    if (const LoadedModule* module = described.modules->Find(frame.position)) {
      if (module->is_shim) continue;
      uint32_t& module_id = module_at_[module->range.begin];
      if (module_id == 0) module_id = InternModule(module->file);
      frame.module = module_id;
      frame.position -= module->bias;
    }
    id = InternFrame(frame);
  }
  return id;
}

uint32_t StackTable::InternPython(const PythonStack& python) {
  uint32_t id = 0;
  for (auto frame = python.frames.rbegin(); frame != python.frames.rend(); ++frame) {
    const uint32_t code = Add(format::Code{0, frame->function, frame->file},
                              frame->function + '\0' + frame->file, code_ids_, codes_);
    id = InternFrame(
        {.caller = id, .code = code, .position = frame->line, .is_entry = frame->is_entry});
  }
  return id;
}

uint32_t StackTable::Intern(uint64_t hash, const DescribedStack& described) {
  if (IsOutdatedBy(described)) {
    unloads_ = described.modules->unloads;
    by_hash_ = {};
    module_at_.clear();
  }
  if (by_hash_.size() >= kMaxHashes) by_hash_ = {};
  const format::Stack stack{.native = InternNative(described),
                            .python = InternPython(described.python),
                            .origin = origin <= stacks_.size() ? origin : 0,
                            .model = described.python.model,
                            .layer = described.python.layer};
  const uint32_t id =
      Add(stack, {stack.native, stack.python, stack.origin, stack.model, stack.layer}, stack_ids_,
          stacks_);
  by_hash_.Insert(hash, id);
  return id;
}

void StackTable::Export(format::Snapshot& snapshot) const {
  std::vector<bool> stacks(stacks_.size() + 1);
  std::vector<bool> frames(frames_.size() + 1);
  std::vector<bool> codes(codes_.size() + 1);
  for (const format::Block& block : snapshot.blocks) stacks[block.stack] = true;
  for (const format::Card& card : snapshot.cards) stacks[card.context_stack] = true;
  for (const format::Fold& fold : snapshot.folds) stacks[fold.stack] = true;
  for (const format::Oom& oom : snapshot.ooms) stacks[oom.stack] = true;
  // Records refer only to earlier ones, so one backward pass closes each set.
  for (auto stack = stacks_.rbegin(); stack != stacks_.rend(); ++stack) {
    if (!stacks[stack->id]) continue;
    stacks[stack->origin] = frames[stack->native] = frames[stack->python] = true;
  }
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    if (frames[frame->id]) frames[frame->caller] = codes[frame->code] = true;
  }
  snapshot.stacks = Select(stacks_, stacks);
  snapshot.frames = Select(frames_, frames);
  snapshot.codes = Select(codes_, codes);
}

void StackTable::ExportModules(format::Snapshot& snapshot) const {
  std::vector<bool> modules(modules_.size() + 1);
  for (const format::Frame& frame : snapshot.frames) modules[frame.module] = true;
  for (const format::Node& node : snapshot.nodes) modules[node.module] = true;
  snapshot.modules = Select(modules_, modules);
}

}  // namespace vramtrace::stack
