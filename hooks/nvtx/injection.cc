// NVTX is compiled into its users and cannot be interposed. Each copy of it loads the library that
// NVTX_INJECTION64_PATH names, and lets that fill in its tables of callbacks.
#define NVTX_NO_IMPL
#include "hooks/nvtx/injection.h"

#include <nvtx3/nvToolsExt.h>

#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

#include "hooks/nvtx/ranges.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/runtime/utf8.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::nvtx {
namespace {

constexpr char kVariable[] = "NVTX_INJECTION64_PATH";

using Attributes = const nvtxEventAttributes_t*;

std::string Text(const char* text) { return text != nullptr ? text : ""; }

std::string Text(const wchar_t* text) {
  std::string bytes;
  constexpr wchar_t kLastPoint = 0x10ffff;
  constexpr wchar_t kReplacement = 0xfffd;
  for (; text != nullptr && *text != 0; ++text)
    AppendUtf8(*text > 0 && *text <= kLastPoint ? *text : kReplacement, bytes);
  return bytes;
}

std::string Text(Attributes event) {
  if (event == nullptr) return "";
  if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return Text(event->message.ascii);
  if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE) return Text(event->message.unicode);
  if (event->messageType != NVTX_MESSAGE_TYPE_REGISTERED) return "";
  const auto* registered = reinterpret_cast<const std::string*>(event->message.registered);
  return registered != nullptr ? *registered : "";
}

// Pushes and pops answer that levels are not tracked, as they do without a tool.
template <class Name>
int DomainPush(const void* domain, Name name) {
  Guarded([&] { Push(domain, Text(name)); });
  return NVTX_NO_PUSH_POP_TRACKING;
}

int DomainPop(const void* domain) {
  Guarded([&] { Pop(domain); });
  return NVTX_NO_PUSH_POP_TRACKING;
}

template <class Name>
nvtxRangeId_t DomainStart(const void* /*domain*/, Name name) {
  nvtxRangeId_t range = 0;
  Guarded([&] { range = Start(Text(name)); });
  return range;
}

void DomainEnd(const void* /*domain*/, nvtxRangeId_t range) {
  Guarded([&] { End(range); });
}

template <auto kFunction, class... Arguments>
auto InDefaultDomain(Arguments... arguments) {
  return kFunction(nullptr, arguments...);
}

template <class Name>
const void* CreateDomain(Name name) {
  const void* handle = nullptr;
  Guarded([&] { handle = Intern(Text(name)); });
  return handle;
}

// Only a fold's name is kept. The others get the null handle, as they do without a tool.
template <class Name>
const void* RegisterString(const void* /*domain*/, Name name) {
  const void* handle = nullptr;
  Guarded([&] {
    if (const std::string text = Text(name); IsFoldName(text)) handle = Intern(text);
  });
  return handle;
}

class CallbackTable {
 public:
  CallbackTable(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &slots_, &size_) == 0) size_ = 0;
  }

  template <class Function>
  void Set(unsigned id, Function* function) {
    if (id < size_ && slots_[id] != nullptr) {
      *slots_[id] = reinterpret_cast<NvtxFunctionPointer>(reinterpret_cast<void*>(function));
    }
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
};

void FillTables(const NvtxExportTableCallbacks& callbacks) {
  using Narrow = const char*;
  using Wide = const wchar_t*;
  CallbackTable core(callbacks, NVTX_CB_MODULE_CORE);
  core.Set(NVTX_CBID_CORE_RangePushA, &InDefaultDomain<DomainPush<Narrow>, Narrow>);
  core.Set(NVTX_CBID_CORE_RangePushW, &InDefaultDomain<DomainPush<Wide>, Wide>);
  core.Set(NVTX_CBID_CORE_RangePushEx, &InDefaultDomain<DomainPush<Attributes>, Attributes>);
  core.Set(
      NVTX_CBID_CORE_RangePop, +[] { return DomainPop(nullptr); });
  core.Set(NVTX_CBID_CORE_RangeStartA, &InDefaultDomain<DomainStart<Narrow>, Narrow>);
  core.Set(NVTX_CBID_CORE_RangeStartW, &InDefaultDomain<DomainStart<Wide>, Wide>);
  core.Set(NVTX_CBID_CORE_RangeStartEx, &InDefaultDomain<DomainStart<Attributes>, Attributes>);
  core.Set(
      NVTX_CBID_CORE_RangeEnd, +[](nvtxRangeId_t range) { DomainEnd(nullptr, range); });
  CallbackTable domains(callbacks, NVTX_CB_MODULE_CORE2);
  domains.Set(NVTX_CBID_CORE2_DomainCreateA, &CreateDomain<Narrow>);
  domains.Set(NVTX_CBID_CORE2_DomainCreateW, &CreateDomain<Wide>);
  domains.Set(NVTX_CBID_CORE2_DomainRegisterStringA, &RegisterString<Narrow>);
  domains.Set(NVTX_CBID_CORE2_DomainRegisterStringW, &RegisterString<Wide>);
  domains.Set(NVTX_CBID_CORE2_DomainRangePushEx, &DomainPush<Attributes>);
  domains.Set(NVTX_CBID_CORE2_DomainRangePop, &DomainPop);
  domains.Set(NVTX_CBID_CORE2_DomainRangeStartEx, &DomainStart<Attributes>);
  domains.Set(NVTX_CBID_CORE2_DomainRangeEnd, &DomainEnd);
}

}  // namespace

void AskToBeInjected() {
  if (GetSettings().fold_range.empty()) return;
  const auto modules = stack::CurrentModules();
  const stack::LoadedModule* shim = modules->Find(AddressOf(&FillTables));
  if (shim == nullptr) return;
  const std::string tool = Text(std::getenv(kVariable));
  // A tracked parent has set it to a shim already.
  if (tool.empty() || std::string_view(tool).substr(tool.rfind('/') + 1) == shim->name()) {
    setenv(kVariable, shim->file.path.c_str(), 1);
    return;
  }
  const std::string note = "--fold-range marks no folds, because " + std::string(kVariable) +
                           " gives the NVTX ranges to " + tool + ". Run without that profiler.";
  Warn(note);
  recorder::Recorder::Get().AddNote(note);
}

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  bool is_wanted = false;
  Guarded([&] { is_wanted = !GetSettings().fold_range.empty(); });
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (!is_wanted || callbacks == nullptr) return 0;
  FillTables(*callbacks);
  return 1;
}

}  // namespace vramtrace::nvtx
