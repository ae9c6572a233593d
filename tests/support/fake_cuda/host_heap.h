// Not in the real driver: these call malloc and its kin from inside libcuda, as it does for its own
// tables. The tracker's hooks tell such callers by their return address.
#pragma once

#include <cstddef>

extern "C" {
void* cuFakeMalloc(size_t size);
void* cuFakeCalloc(size_t count, size_t size);
void* cuFakeRealloc(void* chunk, size_t size);
}
