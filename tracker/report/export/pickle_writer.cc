#include "tracker/report/export/pickle_writer.h"

#include <array>
#include <bit>
#include <cstring>

#include "tracker/report/text/printable.h"

namespace vramtrace::exports {
namespace {

using torch_snapshot::Op;

// The viewer passes a batch as the arguments of one call. No dict of ours is as long.
constexpr size_t kBatch = 1000;

}  // namespace

PickleWriter::PickleWriter(Output& output) : output_(output) { Put(Op::PROTO, 4, 1); }

void PickleWriter::Put(Op op, uint64_t operand, size_t size) {
  std::array<char, 1 + sizeof operand> bytes = {static_cast<char>(op)};
  std::memcpy(&bytes[1], &operand, sizeof operand);
  output_.Write({bytes.data(), 1 + size});
}

void PickleWriter::BeginValue() {
  if (pending_.empty() || pending_.back()++ < kBatch) return;
  Put(Op::APPENDS);
  Put(Op::MARK);
  pending_.back() = 1;
}

void PickleWriter::Integer(uint64_t number) {
  BeginValue();
  if (number <= UINT8_MAX) return Put(Op::BININT1, number, 1);
  if (number <= INT32_MAX) return Put(Op::BININT, number, 4);
  std::array<char, sizeof number + 1> bytes = {};
  std::memcpy(bytes.data(), &number, sizeof number);
  const size_t size = std::bit_width(number) / 8 + 1;  // With a clear sign bit.
  Put(Op::LONG1, size, 1);
  output_.Write({bytes.data(), size});
}

void PickleWriter::Boolean(bool value) {
  BeginValue();
  Put(value ? Op::NEWTRUE : Op::NEWFALSE);
}

void PickleWriter::Pair(uint64_t first, uint64_t second) {
  BeginValue();
  pending_.push_back(0);
  Integer(first);
  Integer(second);
  pending_.pop_back();
  Put(Op::TUPLE2);
}

void PickleWriter::Text(std::string_view text) {
  if (const auto found = texts_.find(absl::string_view(text.data(), text.size()));
      found != texts_.end())
    return Recall(found->second);
  BeginValue();
  const std::string valid = report::Printable(text);
  Put(Op::BINUNICODE, valid.size(), 4);
  output_.Write(valid);
  texts_[std::string(text)] = Remember();
}

void PickleWriter::BeginDict() {
  BeginValue();
  Put(Op::EMPTY_DICT);
  Put(Op::MARK);
  pending_.push_back(0);
}

void PickleWriter::EndDict() {
  Put(Op::SETITEMS);
  pending_.pop_back();
}

void PickleWriter::BeginList() {
  BeginValue();
  Put(Op::EMPTY_LIST);
  Put(Op::MARK);
  pending_.push_back(0);
}

void PickleWriter::EndList() {
  Put(Op::APPENDS);
  pending_.pop_back();
}

void PickleWriter::Field(std::string_view key, uint64_t number) {
  Text(key);
  Integer(number);
}

void PickleWriter::Field(std::string_view key, std::string_view text) {
  Text(key);
  Text(text);
}

uint32_t PickleWriter::Remember() {
  Put(Op::MEMOIZE);
  return remembered_++;
}

void PickleWriter::Recall(uint32_t number) {
  BeginValue();
  number <= UINT8_MAX ? Put(Op::BINGET, number, 1) : Put(Op::LONG_BINGET, number, 4);
}

void PickleWriter::Finish() { Put(Op::STOP); }

}  // namespace vramtrace::exports
