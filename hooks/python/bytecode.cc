#include "hooks/python/bytecode.h"

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "hooks/python/code_info.h"
#include "hooks/python/objects.h"
#include "tracker/shim/runtime/hash.h"

namespace vramtrace::python {
namespace {

using folds::Instruction;

constexpr size_t kMostFlows = 4096;

struct Opcode {
  std::string name;
  bool is_relative_jump = false;
  bool is_absolute_jump = false;
};
using Opcodes = std::array<Opcode, 256>;

struct CachedFlow {
  uint32_t epoch = 0;
  std::shared_ptr<const folds::ControlFlow> flow;
};

struct Attribute {
  Attribute(Object* owner, const char* name) : value(py.PyObject_GetAttrString(owner, name)) {}
  Attribute(const Attribute&) = delete;
  Attribute& operator=(const Attribute&) = delete;
  ~Attribute() { py.Py_DecRef(value); }
  Object* value;
};

// PyTorch has imported `opcode`, through `inspect`.
const Opcodes* ReadOpcodes() {
  Object* module = FindItem(py.PyImport_GetModuleDict(), "opcode");
  if (module == nullptr || module->type != py.PyModule_Type) return nullptr;
  Object* globals = py.PyModule_GetDict(module);
  auto opcodes = std::make_unique<Opcodes>();
  Opcode unused;
  const auto entry = [&](Object* number) -> Opcode& {
    int overflow = 0;
    const auto index = static_cast<uint64_t>(py.PyLong_AsLongLongAndOverflow(number, &overflow));
    return index < opcodes->size() ? (*opcodes)[index] : unused;
  };
  ForEachItem(FindItem(globals, "opmap"),
              [&](Object* name, Object* number) { entry(number).name = TextOf(name); });
  for (Object* number : ItemsOf(FindItem(globals, "hasjrel")))
    entry(number).is_relative_jump = true;
  for (Object* number : ItemsOf(FindItem(globals, "hasjabs")))
    entry(number).is_absolute_jump = true;
  return opcodes.release();
}

bool FallsThrough(std::string_view name) {
  return !name.starts_with("RETURN_VALUE") && name != "RETURN_CONST" && name != "RAISE_VARARGS" &&
         name != "RERAISE" && name != "JUMP_FORWARD" && name != "JUMP_ABSOLUTE" &&
         !name.starts_with("JUMP_BACKWARD");
}

std::span<const uint8_t> BytesOf(const Object* object) {
  if (object == nullptr || object->type != py.PyBytes_Type) return {};
  return {reinterpret_cast<const uint8_t*>(object) + offset::kBytesData,
          FieldOf<size_t>(object, offset::kLength)};
}

// From 3.11. Each entry is a start, a length, a handler and a depth, in groups of six bits.
void AddHandlers(std::span<const uint8_t> table, folds::ControlFlow& flow) {
  std::vector<uint32_t> numbers;
  uint32_t number = 0;
  for (const uint8_t byte : table) {
    number = number << 6 | (byte & 63);
    if ((byte & 64) == 0) numbers.push_back(2 * std::exchange(number, 0));
  }
  for (size_t entry = 0; entry + 3 < numbers.size(); entry += 4) {
    const size_t last = flow.IndexAt(numbers[entry] + numbers[entry + 1] - 1);
    for (size_t i = flow.IndexAt(numbers[entry]); i <= last; ++i)
      flow.instructions[i].handler = numbers[entry + 2];
  }
}

class Decoder {
 public:
  Decoder(const Opcodes& opcodes, Object* code) : opcodes_(opcodes), slots_(SlotNamesOf(code)) {
    const Attribute names(code, "co_names");
    for (const Object* name : ItemsOf(names.value)) globals_.push_back(TextOf(name));
    if (py.layout.minor == 10) first_cell_ = ItemsOf(Attribute(code, "co_varnames").value).size();
  }

  std::vector<Instruction> Decode(std::span<const uint8_t> bytes) const {
    std::vector<Instruction> instructions;
    std::vector<uint32_t> handlers;  // In 3.10, of the blocks that have been set up.
    const auto name_at = [&](size_t at) -> std::string_view { return opcodes_[bytes[at]].name; };
    for (uint32_t at = 0; at + 1 < bytes.size();) {
      Instruction& instruction = instructions.emplace_back(Instruction{.offset = at});
      while (!handlers.empty() && handlers.back() <= at) handlers.pop_back();
      if (!handlers.empty()) instruction.handler = handlers.back();
      // In 3.11 either half of a PRECALL and its CALL may make the call.
      const Opcode* opcode = nullptr;
      uint32_t argument = 0;
      do {
        opcode = &opcodes_[bytes[at]];
        argument = argument << 8 | bytes[at + 1];
        for (at += 2; at + 1 < bytes.size() && name_at(at) == "CACHE";) at += 2;
      } while (at + 1 < bytes.size() &&
               (opcode->name == "EXTENDED_ARG" || opcode->name == "PRECALL"));
      instruction.falls_through = FallsThrough(opcode->name);
      instruction.collects =
          opcode->name == "LIST_APPEND" || opcode->name == "SET_ADD" || opcode->name == "MAP_ADD";
      if (opcode->is_absolute_jump) instruction.target = 2 * argument;
      if (opcode->is_relative_jump) {
        const bool is_backward = opcode->name.find("BACKWARD") != std::string::npos;
        instruction.target = is_backward ? at - 2 * argument : at + 2 * argument;
      }
      if (instruction.target && opcode->name.starts_with("SETUP_"))
        handlers.push_back(*instruction.target);
      AddUses(opcode->name, argument, instruction);
    }
    return instructions;
  }

 private:
  void AddUses(std::string_view name, uint32_t argument, Instruction& instruction) const {
    const auto add = [&](const std::vector<std::string>& names, size_t index, bool is_store) {
      if (index < names.size())
        instruction.uses.push_back({{names[index], &names == &globals_}, is_store});
    };
    const bool is_store = name.starts_with("STORE_");
    if ((!is_store && !name.starts_with("LOAD_")) || name == "LOAD_FAST_AND_CLEAR") return;
    if (name.ends_with("_NAME") || name.ends_with("_GLOBAL")) {
      const bool has_flag = name == "LOAD_GLOBAL" && py.layout.minor > 10;
      add(globals_, has_flag ? argument >> 1 : argument, is_store);
    } else if (name.ends_with("_DEREF")) {
      add(slots_, first_cell_ + argument, is_store);
    } else if (name.find("_FAST") != name.rfind("_FAST")) {  // Two in one, from 3.13.
      add(slots_, argument >> 4, is_store);
      add(slots_, argument & 15, name.ends_with("STORE_FAST"));
    } else if (name.find("_FAST") != std::string_view::npos) {
      add(slots_, argument, is_store);
    }
  }

  const Opcodes& opcodes_;
  const std::vector<std::string> slots_;
  std::vector<std::string> globals_;
  size_t first_cell_ = 0;
};

std::shared_ptr<const folds::ControlFlow> Read(const Opcodes& opcodes, Object* code) {
  const Attribute attribute(code, "co_code");
  const std::span<const uint8_t> bytes = BytesOf(attribute.value);
  auto flow = std::make_shared<folds::ControlFlow>(
      folds::ControlFlow{.function = FunctionNameOf(code),
                         .file = FileOf(code),
                         .is_resumable = (FlagsOf(code) & kIsResumable) != 0,
                         .instructions = Decoder(opcodes, code).Decode(bytes)});
  if (flow->instructions.empty()) return nullptr;
  if (py.layout.minor > 10) AddHandlers(BytesOf(Attribute(code, "co_exceptiontable").value), *flow);
  flow->id = std::hash<std::string>()(flow->function + flow->file);
  for (const uint8_t byte : bytes) flow->id = Mix(flow->id, byte);
  return flow;
}

}  // namespace

std::shared_ptr<const folds::ControlFlow> FlowOf(Object* code) {
  // The GIL guards these.
  static constinit const Opcodes* opcodes = nullptr;
  static constinit std::unordered_map<const Object*, CachedFlow>* flows = nullptr;
  if (opcodes == nullptr) opcodes = ReadOpcodes();
  if (opcodes == nullptr) return nullptr;
  if (flows == nullptr) flows = new std::unordered_map<const Object*, CachedFlow>;
  if (flows->size() >= kMostFlows) flows->clear();
  const uint32_t epoch = InfoOf(code).epoch;
  CachedFlow& known = (*flows)[code];
  if (known.flow == nullptr || known.epoch != epoch) known = {epoch, Read(*opcodes, code)};
  return known.flow;
}

}  // namespace vramtrace::python
