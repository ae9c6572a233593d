#include "tracker/read/torch_snapshot/stack_table.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/read/torch_snapshot/limits.h"

namespace vramtrace::torch_snapshot {
namespace {

using symbols::SourceFrame;
using Words = std::span<const std::string_view>;

constexpr std::string_view kNativeEndings[] = {".c",   ".cc",  ".cpp", ".cxx", ".cu", ".cuh", ".h",
                                               ".hpp", ".tcc", ".inc", ".S",   ".so", ".dll"};
// The recorder, the allocator, the dispatcher and the interpreter, which are on every stack.
constexpr std::string_view kPlumbingFunctions[] = {
    "unwind::unwind", "CapturedTraceback::", "gather_with_cpp",  "CachingAllocator::",
    "c10::impl::",    "c10::Dispatcher::",   "c10::BoxedKernel", "at::detail::empty_",
    "PyEval_",        "PyObject_",           "PyFunction_",      "PyRun_",
    "pymain_",        "Py_RunMain",          "Py_BytesMain",     "__libc_start"};
constexpr std::string_view kPlumbingFiles[] = {"/Objects/", "/Python/", "/Include/",
                                               "/Modules/main.c", "core/boxing"};

bool ContainsAny(std::string_view text, Words parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return text.find(part) != text.npos; });
}

bool IsLibrary(std::string_view file) {
  return file.ends_with(".so") || rules::BaseName(file).find(".so.") != file.npos;
}

// The file has one list of both kinds, and does not say which is which.
bool IsNative(std::string_view function, std::string_view file, uint32_t line) {
  if (file.ends_with(".py")) return false;
  return file.empty() || line == 0 || function.find("::") != function.npos || IsLibrary(file) ||
         std::any_of(std::begin(kNativeEndings), std::end(kNativeEndings),
                     [&](std::string_view ending) { return file.ends_with(ending); });
}

// torch.profiler has the whole place in the name, as "train.py(12): fit".
void SplitProfilersName(std::string_view& function, std::string_view& file, uint32_t& line) {
  const size_t close = function.rfind("): ");
  const size_t open = close != function.npos ? function.rfind('(', close) : close;
  if (open == function.npos ||
      std::from_chars(&function[open + 1], &function[close], line).ptr != &function[close])
    return;
  file = function.substr(0, open);
  function.remove_prefix(close + 3);
}

}  // namespace

std::optional<uint32_t> StackTable::AddFrame(std::string_view function, std::string_view file,
                                             uint32_t line) {
  if (file == "none") SplitProfilersName(function, file, line);
  if (file == "??" || file == "none") file = "";
  if (function == "??") function = "";
  symbols::SourceFrame frame{std::string(function), std::string(file), line};
  std::replace(frame.file.begin(), frame.file.end(), '\\', '/');
  frame.is_python = !IsNative(function, frame.file, line);
  if (!frame.is_python) {
    if (function.empty() || function == "_start" || ContainsAny(function, kPlumbingFunctions) ||
        ContainsAny(frame.file, kPlumbingFiles) || rules::IsInterpreter(frame.file))
      return std::nullopt;
    // Without debug information, it gives the binary and an offset.
    if (IsLibrary(frame.file)) frame = {.function = frame.function, .module = frame.file};
  }
  frames_.push_back(std::move(frame));
  return frames_.size() - 1;
}

uint32_t StackTable::AddStack(std::vector<uint32_t> frames) {
  if (frames.empty()) return 0;
  size_t kept = 0;  // From the two ends in turn.
  for (size_t text = 0; kept < std::min(frames.size(), kMostFrames); ++kept) {
    const symbols::SourceFrame& frame =
        frames_[frames[kept % 2 == 0 ? kept / 2 : frames.size() - 1 - kept / 2]];
    text += frame.function.size() + frame.file.size() + frame.module.size();
    if (text > kMostStackText) break;
  }
  const auto outer = static_cast<ptrdiff_t>(kept / 2);
  frames.erase(frames.begin() + static_cast<ptrdiff_t>(kept) - outer, frames.end() - outer);
  frames.shrink_to_fit();
  stacks_.push_back(std::move(frames));
  return stacks_.size() - 1;
}

void StackTable::FindUserFrames() {
  // Beside Python, a C++ frame that has a line is most likely from a library's build machine.
  const bool has_python =
      std::any_of(frames_.begin(), frames_.end(),
                  [](const symbols::SourceFrame& frame) { return frame.is_python; });
  absl::flat_hash_map<std::string_view, bool> files;
  for (symbols::SourceFrame& frame : frames_) {
    const auto [file, is_new] = files.try_emplace(frame.file);
    if (is_new) file->second = rules::IsUserFileOfImport(frame.file);
    frame.is_user = file->second &&
                    (frame.is_python || (!has_python && frame.line != 0 && frame.file[0] != '.' &&
                                         rules::IsUserSymbol(frame.function)));
  }
}

void StackTable::CopyFrames(uint32_t stack, std::vector<SourceFrame>& frames) const {
  frames.resize(stacks_[stack].size());
  for (size_t i = 0; i < frames.size(); ++i) frames[i] = frames_[stacks_[stack][i]];
}

}  // namespace vramtrace::torch_snapshot
