#include "tracker/common/base/whose_code.h"

#include <algorithm>
#include <span>

namespace vramtrace::rules {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::string_view kFrameworkFolders[] = {
    "/site-packages/", "/dist-packages/",     "/lib/python3",    "/lib64/python3",
    "/usr/include/",   "/usr/lib/",           "/usr/lib64/",     "/include/c++/",
    "/include/ATen/",  "/include/c10/",       "/include/torch/", "/include/nvtx3/",
    "/usr/local/cuda", "/include/vramtrace/", "/sysdeps/",       "/torchinductor_"};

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

}  // namespace

bool IsOwnPackage(std::string_view path) {
  return Contains(path, "/vramtrace/_") && BaseName(path).starts_with('_') && path.ends_with(".py");
}

bool IsUserFile(std::string_view path) {
  return !path.empty() && !IsOwnPackage(path) && !StartsWithAny(path, kFrameworkPrefixes) &&
         std::none_of(std::begin(kFrameworkFolders), std::end(kFrameworkFolders),
                      [&](std::string_view folder) { return Contains(path, folder); });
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
