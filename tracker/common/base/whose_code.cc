#include "tracker/common/base/whose_code.h"

#include <algorithm>
#include <span>
#include <string>

namespace vramtrace::rules {
namespace {

using Words = std::span<const std::string_view>;

// Where package managers install code. Recordings have no source lines from these. A site's id is
// made from its line's text if that was recorded, so moving a folder in or out changes ids.
constexpr std::string_view kInstalledFolders[] = {"/site-packages/", "/dist-packages/",
                                                  "/lib/python3", "/usr/include/", "/usr/lib/"};

// The other folders that are not the user's.
constexpr std::string_view kFrameworkFolders[] = {
    "/lib64/python3",      "/usr/lib64/",     "/include/c++/",   "/include/ATen/",
    "/include/c10/",       "/include/torch/", "/include/nvtx3/", "/usr/local/cuda",
    "/include/vramtrace/", "/sysdeps/",       "/torchinductor_"};

// PyTorch as a checkout, the C and C++ libraries' sources, and Python's on Windows. A user's folder
// may be called c10 too, so these apply only where a frame has nothing but a path to go by.
constexpr std::string_view kForeignFolders[] = {
    "/torch/_",   "/torch/amp/", "/torch/autograd/", "/torch/csrc/",  "/torch/cuda/",
    "/torch/fx/", "/torch/nn/",  "/torch/optim/",    "/torch/utils/", "/torch/distributed/",
    "/aten/src/", "/c10/",       "/libstdc++",       "/glibc",        "/torch/functional.py",
    "/Lib/"};

constexpr std::string_view kFrameworkModules[] = {
    "libtorch", "libc10",  "libcuda", "libcublas", "libcudnn",   "libcufft", "libnv",
    "libnccl",  "libgomp", "libc.so", "libstdc++", "libpthread", "ld-linux", "libpython"};

constexpr std::string_view kVendorLibraries[] = {"libcublas",   "libcudnn",    "libcufft",
                                                 "libcusolver", "libcusparse", "libcurand",
                                                 "libcupti",    "libnccl",     "xla_cuda_plugin"};
constexpr std::string_view kFrameworkSymbols[] = {"std::",    "at::",       "c10::", "torch::",
                                                  "caffe2::", "pybind11::", "__",    "_start",
                                                  "cudart",   "libcudart",  "cudaM", "cudaHost"};

constexpr std::string_view kFrameworkPrefixes[] = {"<frozen", "<eval_with_key", "/lib/", "/lib64/"};
constexpr std::string_view kInterpreters[] = {"python3", "libpython3"};

bool StartsWithAny(std::string_view text, Words prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(), [&](auto p) { return text.starts_with(p); });
}

bool Contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool ContainsAny(std::string_view text, Words parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return Contains(text, part); });
}

}  // namespace

bool IsOwnPackage(std::string_view path) {
  return Contains(path, "/vramtrace/_") && BaseName(path).starts_with('_') && path.ends_with(".py");
}

bool IsUserFile(std::string_view path) {
  return !path.empty() && !IsOwnPackage(path) && !StartsWithAny(path, kFrameworkPrefixes) &&
         !IsInstalled(path) && !ContainsAny(path, kFrameworkFolders);
}

bool IsUserFileOfImport(std::string_view path) {
  // People shorten paths before they pass a snapshot on, as to "site-packages/torch/nn/linear.py".
  const std::string rooted = std::string("./").append(path);
  return IsUserFile(path) && IsUserFile(rooted) && !ContainsAny(rooted, kForeignFolders);
}

bool IsInstalled(std::string_view path) { return ContainsAny(path, kInstalledFolders); }

bool IsTorchFile(std::string_view path) {
  return path.starts_with("torch/") || Contains(path, "/torch/");
}

bool IsUserModule(std::string_view path) {
  return IsUserFile(path) && !IsInterpreter(path) &&
         !StartsWithAny(BaseName(path), kFrameworkModules);
}

bool IsUserSymbol(std::string_view name) { return !StartsWithAny(name, kFrameworkSymbols); }

bool IsInterpreter(std::string_view module_path) {
  return StartsWithAny(BaseName(module_path), kInterpreters) || BaseName(module_path) == "python" ||
         Contains(module_path, "/lib-dynload/");
}

bool IsVendorLibrary(std::string_view module_path) {
  return StartsWithAny(BaseName(module_path), kVendorLibraries);
}

}  // namespace vramtrace::rules
