#include "tracker/read/torch_snapshot/stacks.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/roles.h"
#include "tracker/analysis/leaks/owners.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/read/symbols/named_stacks.h"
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
// PyTorch may be a checkout, and so in no site-packages.
constexpr std::string_view kTorchFiles[] = {
    "/torch/_",   "/torch/amp/", "/torch/autograd/", "/torch/csrc/",  "/torch/cuda/",
    "/torch/fx/", "/torch/nn/",  "/torch/optim/",    "/torch/utils/", "/torch/distributed/",
    "/aten/src/", "/c10/",       "/libstdc++",       "/glibc",        "/torch/functional.py"};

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

bool IsUserFile(const std::string& file) {
  // People shorten paths before they pass a snapshot on.
  const std::string rooted = "./" + file;
  return rules::IsUserFile(file) && rules::IsUserFile(rooted) &&
         !ContainsAny(rooted, kTorchFiles) && rooted.find("/Lib/") == rooted.npos;
}

}  // namespace

std::optional<uint32_t> Stacks::AddFrame(std::string_view function, std::string_view file,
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

uint32_t Stacks::AddStack(std::vector<uint32_t> frames) {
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

void Stacks::FindUserFrames() {
  // Beside Python, a C++ frame that has a line is most likely from a library's build machine.
  const bool has_python =
      std::any_of(frames_.begin(), frames_.end(),
                  [](const symbols::SourceFrame& frame) { return frame.is_python; });
  absl::flat_hash_map<std::string_view, bool> files;
  traits_.resize(frames_.size());
  for (symbols::SourceFrame& frame : frames_) {
    const auto [file, is_new] = files.try_emplace(frame.file);
    if (is_new) file->second = IsUserFile(frame.file);
    frame.is_user = file->second &&
                    (frame.is_python || (!has_python && frame.line != 0 && frame.file[0] != '.' &&
                                         rules::IsUserSymbol(frame.function)));
  }
}

std::vector<symbols::SourceFrame> Stacks::FramesOf(uint32_t stack) const {
  std::vector<symbols::SourceFrame> frames;
  frames.reserve(stacks_[stack].size());
  for (const uint32_t id : stacks_[stack]) frames.push_back(frames_[id]);
  return frames;
}

std::optional<uint32_t> Stacks::LibraryFrameOf(uint32_t stack) const {
  for (const uint32_t id : stacks_[stack]) {
    const symbols::SourceFrame& frame = frames_[id];
    if (frame.is_user) break;
    if (frame.is_python && !frame.file.starts_with("torch/") &&
        frame.file.find("/torch/") == std::string::npos)
      return id;
  }
  return std::nullopt;
}

const Stacks::Traits& Stacks::TraitsOf(uint32_t id) const {
  Traits& traits = traits_[id];
  if (std::exchange(traits.is_known, true)) return traits;
  const symbols::SourceFrame& frame = frames_[id];
  if (advice::RoleOfFrame(frame.function, frame.file) != format::Role::kUnknown) {
    traits.role = analysis::GuessOwner({frame}, "").role;
    traits.role_as_caller = analysis::GuessOwner({{.is_user = true}, frame}, "").role;
  }
  const advice::Library* library =
      frame.is_python ? nullptr : advice::FindLibrary("", frame.function, true);
  if (library != nullptr && !library->is_cache_of_tensors) traits.library = library;
  return traits;
}

uint32_t Stacks::SiteOf(uint32_t stack) const {
  const std::vector<uint32_t>& ids = stacks_[stack];
  for (const uint32_t id : ids) {
    if (frames_[id].is_user) return id;
  }
  if (const std::optional<uint32_t> id = LibraryFrameOf(stack)) return *id;
  for (const uint32_t id : ids) {
    if (frames_[id].is_python) return id;
  }
  // With C++ frames alone, the autograd node or the program's own function says most.
  for (const uint32_t id : ids) {
    const std::string& function = frames_[id].function;
    if (function == "main" || (function.starts_with("torch::autograd::") &&
                               function.find("::apply(") != std::string::npos))
      return id;
  }
  const std::vector<symbols::SourceFrame> frames = FramesOf(stack);
  return ids[&symbols::SiteAmong(frames) - frames.data()];
}

Stacks::Summary Stacks::SummaryOf(uint32_t stack) const {
  Summary summary{SiteOf(stack)};
  bool is_caller = false;
  for (const uint32_t id : stacks_[stack]) {
    const Traits& traits = TraitsOf(id);
    if (summary.role == format::Role::kUnknown)
      summary.role = is_caller ? traits.role_as_caller : traits.role;
    if (traits.library != nullptr) summary.library = traits.library->name;
    is_caller |= id == summary.site && frames_[id].is_user;
  }
  if (!summary.library.empty()) summary.role = format::Role::kUnknown;
  return summary;
}

Stacks::Origin Stacks::OriginOf(const Summary& summary) const {
  Origin origin{.site = frames_[summary.site], .library = summary.library};
  const symbols::SourceFrame& site = origin.site;
  // The folder tells apart the many files called utils.py.
  const size_t name = site.file.rfind('/');
  const size_t folder = name == 0 || name == std::string::npos || site.is_user
                            ? name
                            : site.file.rfind('/', name - 1);
  origin.key = absl::StrCat(site.function, "|", site.file.substr(folder + 1), "|", site.line, "|",
                            std::string(origin.library));
  return origin;
}

}  // namespace vramtrace::torch_snapshot
