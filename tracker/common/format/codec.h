// Encodes records as: tag, length, fields in order. Numbers are LEB128, signed ones zigzagged.
// A reader skips unknown tags and extra fields, and leaves missing ones at their defaults.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

// Declares a record's tag and its fields on disk. Released tags and fields never change: append.
#define VRAMTRACE_RECORD(tag, ...)                \
  static constexpr uint8_t kTag = tag;            \
  auto Fields() { return std::tie(__VA_ARGS__); } \
  auto Fields() const { return std::tie(__VA_ARGS__); }

namespace vramtrace::format {

template <class T>
concept Record = requires {
  T::kTag;
};

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

inline constexpr size_t kMaxVarintBytes = 10;

template <Number T>
char* PutNumber(T value, char* out) {
  auto bits = static_cast<uint64_t>(value);
  if constexpr (std::is_signed_v<T>) bits = (bits << 1) ^ (value < 0 ? ~uint64_t{0} : 0);
  for (; bits >= 0x80; bits >>= 7) *out++ = static_cast<char>(bits | 0x80);
  *out++ = static_cast<char>(bits);
  return out;
}

template <Number T>
void Encode(T value, std::string& out) {
  char bytes[kMaxVarintBytes];
  out.append(bytes, PutNumber(value, bytes));
}

inline void Encode(const std::string& text, std::string& out) {
  Encode(text.size(), out);
  out += text;
}

template <Record T>
void Encode(const T& record, std::string& out);

template <class T>
void Encode(const std::vector<T>& items, std::string& out) {
  Encode(items.size(), out);
  for (const T& item : items) Encode(item, out);
}

template <Record T>
void Encode(const T& record, std::string& out) {
  std::string body;
  std::apply([&](const auto&... field) { (Encode(field, body), ...); }, record.Fields());
  Encode(T::kTag, out);
  Encode(body, out);
}

// Each Decode consumes its value from the front of `in`, and returns false if it is malformed.
template <Number T>
bool Decode(std::string_view& in, T& value) {
  uint64_t bits = 0;
  for (size_t i = 0; i < in.size() && i < kMaxVarintBytes; ++i) {
    const auto byte = static_cast<uint8_t>(in[i]);
    bits |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte >= 0x80) continue;
    if constexpr (std::is_signed_v<T>) bits = (bits >> 1) ^ (0 - (bits & 1));
    value = static_cast<T>(bits);
    in.remove_prefix(i + 1);
    return true;
  }
  return false;
}

inline bool Decode(std::string_view& in, std::string_view& bytes) {
  size_t size = 0;
  if (!Decode(in, size) || size > in.size()) return false;
  bytes = in.substr(0, size);
  in.remove_prefix(size);
  return true;
}

inline bool Decode(std::string_view& in, std::string& text) {
  std::string_view bytes;
  if (!Decode(in, bytes)) return false;
  text = bytes;
  return true;
}

template <Record T>
bool Decode(std::string_view& in, T& record);

template <class T>
bool Decode(std::string_view& in, std::vector<T>& items) {
  size_t count = 0;
  if (!Decode(in, count) || count > in.size()) return false;
  for (size_t i = 0; i < count; ++i) {
    if (!Decode(in, items.emplace_back())) return false;
  }
  return true;
}

template <Record T>
bool DecodeBody(std::string_view body, T& record) {
  return std::apply([&](auto&... field) { return ((body.empty() || Decode(body, field)) && ...); },
                    record.Fields());
}

template <Record T>
bool Decode(std::string_view& in, T& record) {
  uint8_t tag = 0;
  std::string_view body;
  return Decode(in, tag) && tag == T::kTag && Decode(in, body) && DecodeBody(body, record);
}

}  // namespace vramtrace::format
