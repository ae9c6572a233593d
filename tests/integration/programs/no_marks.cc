// Preloaded before the shim, this turns a program that marks its folds into one that does not.
#include <cstdint>

extern "C" uint32_t vramtrace_fold_begin(const char* /*name*/) { return 0; }
