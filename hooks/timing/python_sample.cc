#include "hooks/timing/python_sample.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "hooks/python/code_info.h"
#include "hooks/python/objects.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/shim/runtime/hash.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::timing {
namespace {

using format::Doing;
using python::Object;
using python::py;

enum CodeTag : uint32_t {
  kUsers = 1,
  kNextBatch = 2,
  kAwaitsWorkers = 4,
  kStartsLoader = 8,
  kWorker = 16,
  kEmptyCache = 32,
  kConvolution = 64,
  kPrepares = 128,
};

struct Rule {
  std::string_view file;      // Its ending.
  std::string_view function;  // Empty for any.
  CodeTag tag;
};

constexpr Rule kRules[] = {
    {"torch/utils/data/dataloader.py", "__next__", kNextBatch},
    {"torch/utils/data/dataloader.py", "_get_data", kAwaitsWorkers},
    {"torch/utils/data/dataloader.py", "__iter__", kStartsLoader},
    {"torch/utils/data/dataloader.py", "_shutdown_workers", kStartsLoader},
    {"torch/utils/data/_utils/worker.py", "_worker_loop", kWorker},
    {"torch/cuda/memory.py", "empty_cache", kEmptyCache},
    {"torch/accelerator/memory.py", "empty_cache", kEmptyCache},
    {"torch/nn/modules/conv.py", "_conv_forward", kConvolution},
    {"<frozen importlib._bootstrap>", "_find_and_load", kPrepares},
    {"torch/cuda/__init__.py", "_lazy_init", kPrepares},
    {"torch/_dynamo/convert_frame.py", "_compile", kPrepares},
    {"torch/_inductor/compile_fx.py", "compile_fx_inner", kPrepares},
    {"torch/_inductor/runtime/triton_heuristics.py", "autotune_to_one_config", kPrepares},
    {"triton/compiler/compiler.py", "compile", kPrepares},
    {"triton/runtime/autotuner.py", "_bench", kPrepares},
};

constexpr size_t kLongestObject = 1 << 20;
constexpr size_t kMostCodes = 1 << 14;

// A copy of a string or of bytes, with zeros after it. Empty if something else is there.
std::vector<uint64_t> CopyOf(uintptr_t object, const python::Type* type, size_t header,
                             size_t item_size) {
  const auto start = SafeLoad<std::array<uintptr_t, 3>>(object);
  if (!start || (*start)[1] != AddressOf(type) || (*start)[2] > kLongestObject) return {};
  const size_t size = header + (*start)[2] * item_size;
  std::vector<uint64_t> copy(size / 8 + 8);
  SafeRead(object, copy.data(), size);
  // It may have been freed between the two reads.
  if (copy[1] != (*start)[1] || copy[2] != (*start)[2]) return {};
  return copy;
}

std::string TextAt(uintptr_t field) {
  const std::vector<uint64_t> copy =
      CopyOf(SafeWord(field), py.PyUnicode_Type, py.layout.string.compact_text, 4);
  return copy.empty() ? "" : python::TextOf(reinterpret_cast<const Object*>(copy.data()));
}

// The interpreter decodes the table of lines, from a blank code object that has only a copy of it.
uint32_t LineAt(uintptr_t code, uint32_t offset) {
  const size_t table_field = py.layout.code.line_table;
  const size_t first_line_field = py.layout.code.first_line;
  const std::vector<uint64_t> table =
      CopyOf(SafeWord(code + table_field), py.PyBytes_Type, python::offset::kBytesData, 1);
  if (table.empty()) return 0;
  std::array<uint64_t, 64> blank = {};
  blank[python::offset::kLength / 8] = INT32_MAX;
  blank[table_field / 8] = AddressOf(table.data());
  SafeRead(code + first_line_field, reinterpret_cast<char*>(blank.data()) + first_line_field, 4);
  return std::max(
      py.PyCode_Addr2Line(reinterpret_cast<Object*>(blank.data()), static_cast<int>(offset)), 0);
}

Doing Refined(Doing doing, uint32_t tags) {
  if ((tags & kStartsLoader) != 0) return Doing::kStartingLoader;
  if ((tags & kAwaitsWorkers) != 0) return Doing::kAwaitingBatch;
  if ((tags & kNextBatch) != 0) return Doing::kLoading;
  if ((tags & kEmptyCache) != 0) return Doing::kEmptyingCache;
  return doing == Doing::kTuning && (tags & kConvolution) == 0 ? Doing::kSynchronizing : doing;
}

}  // namespace

template <class T>
T PythonSampler::Fetch(uintptr_t address) {
  const uintptr_t start = address / kPieceBytes * kPieceBytes;
  if (start == 0 || address % sizeof(T) != 0) return 0;
  auto piece = std::find_if(pieces_.begin(), pieces_.end(),
                            [&](const Piece& one) { return one.address == start; });
  if (piece == pieces_.end()) {
    piece = pieces_.begin() + next_piece_++ % pieces_.size();
    piece->address = start;
    if (SafeRead(start, piece->bytes.data(), kPieceBytes) != kPieceBytes) piece->bytes.fill(0);
  }
  return Load<T>(AddressOf(piece->bytes.data()) + (address - start));
}

const PythonSampler::Code* PythonSampler::CodeAt(uintptr_t address) {
  const uint32_t epoch = python::EpochOf(reinterpret_cast<const Object*>(address));
  if (const auto known = codes_.find(address);
      known != codes_.end() && known->second.epoch == epoch)
    return &known->second;
  if (SafeLoad<Object>(address).value_or(Object{}).type != py.PyCode_Type) return nullptr;
  Code code{epoch, 0, TextAt(address + py.layout.code.qualified_name),
            TextAt(address + py.layout.code.file)};
  if (code.function.empty()) return nullptr;
  const std::string_view name =
      std::string_view(code.function).substr(code.function.rfind('.') + 1);
  if (rules::IsUserFile(code.file)) code.tags |= kUsers;
  for (const Rule& rule : kRules) {
    if (code.file.ends_with(rule.file) && (rule.function.empty() || rule.function == name))
      code.tags |= rule.tag;
  }
  return &(codes_[address] = std::move(code));
}

bool PythonSampler::Read(uintptr_t thread_state, SliceLog& log, Sample& sample) {
  const ReadingScope scope;
  const python::Layout& layout = py.layout;
  for (Piece& piece : pieces_) piece.address = 0;
  if (codes_.size() > kMostCodes) codes_.clear();
  uintptr_t frame = thread_state != 0 ? Fetch(thread_state + layout.thread.frame) : 0;
  if (layout.thread.has_cframe && frame != 0) frame = Fetch(frame + layout.thread.in_cframe);

  uint32_t tags = 0;
  uintptr_t site = 0;
  uint32_t offset = 0;
  for (size_t depth = 0; frame != 0 && depth < stack::kMaxPythonFrames;
       ++depth, frame = Fetch(frame + layout.frame.previous)) {
    // The markers and trampolines of python::Frame.
    if ((layout.minor >= 12 &&
         Fetch<uint8_t>(frame + layout.frame.owner) >= python::kFirstMarkerOwner) ||
        (layout.minor >= 13 && (Fetch(frame + layout.frame.function) &
                                ~python::kReferenceTagBits) == AddressOf(py._Py_NoneStruct)))
      continue;
    const uintptr_t address = Fetch(frame + layout.frame.code) & ~python::kReferenceTagBits;
    const Code* code = CodeAt(address);
    if (code == nullptr) break;
    if (site == 0 || (code->tags & ~tags & kUsers) != 0) {
      site = address;
      const uintptr_t field = frame + layout.frame.instruction;
      offset = layout.minor == 10 ? Fetch<uint32_t>(field) * 2
                                  : Fetch(field) - address - layout.code.instructions;
    }
    tags |= code->tags;
  }

  sample.doing = Refined(sample.doing, tags);
  sample.is_preparing = (tags & kPrepares) != 0;
  if (site != 0) {
    const Code& code = codes_.at(site);
    const uint64_t hash = Mix(Mix(Mix(1, site), code.epoch), offset);
    sample.stack = log.StackId(hash | 1, [&] {
      stack::DescribedStack described{std::make_shared<stack::ModuleList>()};
      described.python.frames = {{code.function, code.file, LineAt(site, offset), true}};
      return described;
    });
  }
  return (tags & kWorker) == 0;
}

}  // namespace vramtrace::timing
