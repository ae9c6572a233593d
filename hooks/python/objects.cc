#include "hooks/python/objects.h"

namespace vramtrace::python {
namespace {

constexpr size_t kObjectLength = 16;  // Of strings, lists and tuples.
constexpr size_t kStringState = 32;
constexpr uint32_t kCompact = 1 << 5;
constexpr uint32_t kAscii = 1 << 6;

uint32_t StateOf(const Object* string) {
  return Has(string, kStringSubclass) ? FieldOf<uint32_t>(string, kStringState) : 0;
}

void AppendUtf8(uint32_t point, std::string& text) {
  // Python keeps the undecodable bytes of a file's name as these surrogates.
  if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
    text += static_cast<char>(point);
    return;
  }
  int rest = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80 >> rest) | (point >> (6 * rest)));
  while (rest-- > 0) text += static_cast<char>(0x80 | ((point >> (6 * rest)) & 0x3f));
}

}  // namespace

std::string_view AsciiOf(const Object* string) {
  if ((StateOf(string) & (kCompact | kAscii)) != (kCompact | kAscii)) return {};
  return {reinterpret_cast<const char*>(string) + py.layout.ascii_text,
          FieldOf<size_t>(string, kObjectLength)};
}

std::string TextOf(const Object* string) {
  const uint32_t state = StateOf(string);
  if ((state & (kCompact | kAscii)) != kCompact) return std::string(AsciiOf(string));
  const size_t width = state >> 2 & 7;
  std::string text;
  for (size_t i = 0; i < FieldOf<size_t>(string, kObjectLength); ++i) {
    const size_t at = py.layout.compact_text + i * width;
    AppendUtf8(width == 1   ? FieldOf<uint8_t>(string, at)
               : width == 2 ? FieldOf<uint16_t>(string, at)
                            : FieldOf<uint32_t>(string, at),
               text);
  }
  return text;
}

std::span<Object* const> ItemsOf(const Object* sequence) {
  if (!Has(sequence, kListSubclass | kTupleSubclass)) return {};
  const size_t inline_items = py.layout.minor >= 14 ? 32 : 24;
  const uintptr_t items = Has(sequence, kListSubclass) ? FieldOf<uintptr_t>(sequence, 24)
                                                       : AddressOf(sequence) + inline_items;
  return {reinterpret_cast<Object* const*>(items), FieldOf<size_t>(sequence, kObjectLength)};
}

const Type* FindBase(const Type* type, std::string_view name) {
  for (const Object* base : ItemsOf(type->resolution_order)) {
    if (static_cast<const Type*>(base)->name == name) return static_cast<const Type*>(base);
  }
  return nullptr;
}

Object* FindItem(Object* dict, std::string_view wanted) {
  if (!Has(dict, kDictSubclass)) return nullptr;
  Object* key = nullptr;
  Object* value = nullptr;
  for (ssize_t position = 0; py.PyDict_Next(dict, &position, &key, &value) != 0;) {
    if (AsciiOf(key) == wanted) return value;
  }
  return nullptr;
}

Object* AttributesOf(Object* object) {
  if (Has(object, kTypeSubclass)) return static_cast<Type*>(object)->dict;
  Object** dict = py._PyObject_GetDictPtr(object);
  return dict != nullptr ? *dict : nullptr;
}

}  // namespace vramtrace::python
