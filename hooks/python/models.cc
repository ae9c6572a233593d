#include "hooks/python/models.h"

#include <chrono>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "hooks/python/code_info.h"
#include "hooks/python/frames.h"
#include "hooks/python/objects.h"
#include "tracker/common/privacy/names.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::python {
namespace {

using Clock = std::chrono::steady_clock;
using format::Role;

// Naming parameters may take 200 ms plus 1% of the run, for programs that build a module each step.
constexpr auto kFreeNamingTime = std::chrono::milliseconds(200);
constexpr int kRunTimePerNamingTime = 100;
constexpr size_t kDeepestModule = 64;

struct Layer {
  const Object* model;
  const Type* type;
  std::string path;
};
using Layers = std::unordered_map<const Object*, Layer>;

struct ModelState {
  Mutex mutex;
  Layers layers ABSL_GUARDED_BY(mutex);
  uint64_t epoch ABSL_GUARDED_BY(mutex) = 0;  // The layers hold while this is model_epoch.
  bool is_requested ABSL_GUARDED_BY(mutex) = false;
  Clock::duration spent ABSL_GUARDED_BY(mutex){};
  const Clock::time_point start = Clock::now();
};

class ParameterNamer {
 public:
  explicit ParameterNamer(const stack::ModuleList& libraries) : rtti_(libraries) {}

  void AddModel(Object* outermost) {
    Object* model = outermost;
    for (size_t depth = 0; IsWrapper(model) && depth < kDeepestModule; ++depth) {
      layers_.try_emplace(model, Layer{outermost, model->type, ""});
      ForEachItem(FindItem(AttributesOf(model), "_modules"), [&](Object* /*key*/, Object* child) {
        if (IsModule(child)) model = child;
      });
    }
    model_name_ = model->type->name;
    AddModule(outermost, model, "", 0);
  }

  void AddOptimizer(Object* optimizer) {
    ForEachItem(FindItem(AttributesOf(optimizer), "state"), [&](Object* parameter, Object* state) {
      const auto known = owners_.find(parameter);
      if (known == owners_.end()) return;
      format::Owner owner = known->second;
      owner.role = Role::kOptimizerState;
      ForEachItem(state, [&](Object* /*key*/, Object* value) { Name(value, owner); });
    });
  }

  Layers& layers() { return layers_; }

 private:
  void AddModule(Object* model, Object* module, const std::string& path, size_t depth) {
    if (!IsModule(module) || depth > kDeepestModule) return;
    const auto [layer, is_new] = layers_.try_emplace(module, Layer{model, module->type, path});
    if (!is_new) return;
    const std::string prefix = path.empty() ? "" : path + ".";
    Object* attributes = AttributesOf(module);
    for (const Role role : {Role::kWeight, Role::kBuffer}) {
      ForEachItem(FindItem(attributes, role == Role::kWeight ? "_parameters" : "_buffers"),
                  [&](Object* key, Object* tensor) {
                    const format::Owner owner{0, model_name_,
                                              prefix + privacy::NameOrStar(TextOf(key)), role};
                    Name(tensor, owners_.try_emplace(tensor, owner).first->second);
                  });
    }
    ForEachItem(FindItem(attributes, "_modules"), [&](Object* key, Object* child) {
      AddModule(model, child, prefix + privacy::NameOrStar(TextOf(key)), depth + 1);
    });
  }

  void Name(const Object* tensor, const format::Owner& owner) {
    if (FindBase(tensor->type, "Tensor") == nullptr) return;
    // Before LibTorch 2.10, a flag comes before the pointer.
    for (const size_t offset : {16, 24}) {
      if (const uintptr_t data = heap::DataOfTensor(FieldOf<uintptr_t>(tensor, offset), rtti_)) {
        return recorder::Recorder::Get().SetOwner(data, owner);
      }
    }
  }

  heap::Rtti rtti_;
  Layers layers_;
  std::string model_name_;
  std::unordered_map<const Object*, format::Owner> owners_;
};

// The outermost module that each thread is running.
std::vector<Object*> RunningModels() {
  std::vector<Object*> models;
  for (Thread* thread = py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Get());
       thread != nullptr; thread = py.PyThreadState_Next(thread)) {
    Object* outermost = nullptr;
    for (Frame frame = Frame::InnermostOf(thread); frame; frame = frame.Caller()) {
      if ((InfoOf(frame.code()).flags & kRunsModule) != 0 && IsModule(frame.FirstArgument())) {
        outermost = frame.FirstArgument();
      }
    }
    if (outermost != nullptr) models.push_back(outermost);
  }
  return models;
}

int NameRunningModels(void* /*argument*/) {
  Guarded([] {
    const Clock::time_point start = Clock::now();
    const QuietScope quiet;
    const std::shared_ptr<const stack::ModuleList> libraries = stack::CurrentModules();
    ParameterNamer namer(*libraries);
    for (Object* model : RunningModels()) namer.AddModel(model);
    ModelState& state = PerProcess<ModelState>();
    const MutexLock lock(state.mutex);
    state.is_requested = false;
    state.spent += Clock::now() - start;
    if (state.epoch == model_epoch) namer.layers().merge(state.layers);
    state.layers = std::move(namer.layers());
    state.epoch = ++model_epoch;
  });
  return 0;
}

}  // namespace

bool IsWrapper(const Object* module) {
  const std::string_view name = module->type->name;
  return name == "OptimizedModule" || name.ends_with("DataParallel");
}

bool IsModule(const Object* object) {
  // Once it has been met, a pointer comparison does: this runs for each allocation.
  static constinit std::atomic<const Type*> module_class = nullptr;
  if (object == nullptr) return false;
  for (const Object* type : ItemsOf(object->type->resolution_order)) {
    if (type == module_class.load(std::memory_order_relaxed)) return true;
  }
  const Type* found = FindBase(object->type, "Module");
  if (found != nullptr) module_class.store(found, std::memory_order_relaxed);
  return found != nullptr;
}

std::string LayerName(const Object* model, const Object* layer) {
  ModelState& state = PerProcess<ModelState>();
  {
    const MutexLock lock(state.mutex);
    const auto known = state.layers.find(model);
    if (state.epoch == model_epoch && known != state.layers.end() &&
        known->second.type == model->type) {
      const auto found = state.layers.find(layer);
      return found != state.layers.end() && found->second.model == model ? found->second.path : "";
    }
    const auto allowed = kFreeNamingTime + (Clock::now() - state.start) / kRunTimePerNamingTime;
    if (state.spent > allowed || std::exchange(state.is_requested, true)) return "";
  }
  if (py.Py_AddPendingCall(NameRunningModels, nullptr) != 0) {
    const MutexLock lock(state.mutex);
    state.is_requested = false;
  }
  return "";
}

void NameParameters(const stack::ModuleList& libraries, std::span<Object* const> modules,
                    std::span<Object* const> optimizers) {
  std::unordered_set<const Object*> children;
  for (Object* module : modules) {
    ForEachItem(FindItem(AttributesOf(module), "_modules"),
                [&](Object* /*key*/, Object* child) { children.insert(child); });
  }
  ParameterNamer namer(libraries);
  for (Object* module : modules) {
    if (!children.contains(module)) namer.AddModel(module);
  }
  for (Object* optimizer : optimizers) namer.AddOptimizer(optimizer);
}

}  // namespace vramtrace::python
