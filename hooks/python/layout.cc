#include "hooks/python/layout.h"

namespace vramtrace::python {
namespace {

// clang-format off
constexpr Layout kLayouts[] = {
    {10, 48, 72, {280, 24, 64, 80, false, 0}, {113528, 3488}, {36, 104, 112, 112, 16, 32, 0},
     {32, 24, 96, 0, 48, 56, 0, 0, 0, 352}, 0},
    {11, 48, 72, {360, 56, 72, 88, true, 8}, {107752, 3536}, {48, 112, 120, 128, 56, 68, 184},
     {32, 48, 56, 0, 8, 24, 40, 64, 69, 72}, 80},
    {12, 40, 56, {288, 56, 72, 88, true, 0}, {383552, 3928}, {48, 112, 120, 128, 52, 64, 192},
     {0, 8, 56, 16, 24, 40, 48, 64, 70, 72}, 72},
    {13, 40, 56, {304, 72, 88, 104, false, 0}, {194968, 10696}, {48, 112, 120, 128, 52, 64, 200},
     {0, 8, 56, 16, 24, 40, 48, 64, 70, 72}, 72},
    {14, 40, 56, {304, 72, 88, 104, false, 0}, {225864, 10784}, {48, 112, 120, 128, 52, 64, 208},
     {0, 8, 56, 16, 24, 40, 48, 64, 74, 80}, 72},
};
// clang-format on

}  // namespace

const Layout* FindLayout(int minor) {
  for (const Layout& layout : kLayouts) {
    if (layout.minor == minor) return &layout;
  }
  return nullptr;
}

}  // namespace vramtrace::python
