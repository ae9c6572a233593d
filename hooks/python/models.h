// Learns which block is which parameter of which model while the model is alive, because the usual
// leak outlives it. No hook is registered with PyTorch: those change how modules run and compile.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include "hooks/python/api.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::python {

// Changes whenever LayerName might. Stacks that are inside a module hash it.
inline constinit std::atomic<uint64_t> model_epoch = 0;

// These four need no GIL.
bool IsModule(const Object* object);

// Whether the module is what torch.compile or DDP put around a model. Names go by the model.
bool IsWrapper(const Object* module);

// Call when weights are made or moved: what is known of models may then be out of date.
inline void ForgetModels() { model_epoch.fetch_add(1, std::memory_order_relaxed); }

// The path of `layer` within the running `model`. If the model is new this is empty, and the
// interpreter is asked to list its parameters at its next instruction.
std::string LayerName(const Object* model, const Object* layer);

// Names the blocks of these modules, and of these optimizers' state. It needs the GIL.
void NameParameters(const stack::ModuleList& libraries, std::span<Object* const> modules,
                    std::span<Object* const> optimizers);

}  // namespace vramtrace::python
