// Reads lists and numbers out of plain data, and says where one is wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/read/torch_snapshot/limits.h"
#include "tracker/read/torch_snapshot/value.h"

namespace vramtrace::torch_snapshot {

// Everything may throw a Refusal.
class Fields {
 public:
  // All sizes together stay under this, so that no sum or difference of them overflows.
  static constexpr uint64_t kMostTotal = uint64_t{1} << 61;

  // A pickle can use one list a million times for two bytes each. So the items visited may exceed
  // the `items` that the file has by only so much.
  explicit Fields(uint64_t items) : visits_left_(items + kMostRepeats) {}

  // Such as: is damaged: segments[3].blocks[0] has no 'size'
  [[noreturn]] void Fail(const std::string& fault) const {
    std::string place;
    for (const auto& [name, index] : path_)
      absl::StrAppend(&place, place.empty() || *name == 0 ? "" : ".", name, "[", index, "]");
    throw Refusal(absl::StrCat("is damaged, or not one of PyTorch's memory snapshots: ",
                               place.empty() ? "it" : place, " ", fault));
  }

  // None counts as an empty list.
  template <class Visit>
  void ForEach(Value list, const char* name, const Visit& visit) {
    if (list.kind() != Value::kList && !list.is_none())
      Fail(*name == 0 ? "is not a list" : absl::StrCat("has a '", name, "' that is not a list"));
    if (list.size() > visits_left_) {
      throw Refusal(absl::StrCat("repeats its lists by reference, beyond the limit of ",
                                 kMostRepeats, " more items than it has"));
    }
    visits_left_ -= list.size();
    path_.emplace_back(name, 0);
    list.ForEach([&](Value item) {
      visit(item);
      ++path_.back().second;
    });
    path_.pop_back();
  }

  // Leaves out the item that the file ends in.
  template <class Visit>
  void ForEachDict(Value list, const char* name, const Visit& visit) {
    ForEach(list, name, [&](Value item) {
      if (item.is_cut()) return;
      if (item.kind() != Value::kDict) Fail("is not a dict");
      visit(item);
    });
  }

  std::optional<uint64_t> Optional(Value dict, Key key) const {
    const Value value = dict[key];
    if (!value.integer() && !value.is_none())
      Fail(absl::StrCat("has a '", NameOf(key), "' that is not an integer"));
    return value.integer();
  }

  uint64_t Required(Value dict, Key key) const {
    const std::optional<uint64_t> number = Optional(dict, key);
    if (!number) Fail(absl::StrCat("has no '", NameOf(key), "'"));
    return *number;
  }

  // Of something that begins at `address`. There is room to round it up.
  uint64_t Size(Value dict, Key key, uint64_t address) {
    constexpr uint64_t kRoom = 2 << 20;
    const uint64_t size = Required(dict, key);
    if (size > kMostTotal - total_ || address > UINT64_MAX - kRoom - size)
      Fail(absl::StrCat("has the impossible '", NameOf(key), "' ", static_cast<int64_t>(size)));
    total_ += size;
    return size;
  }

  // Counts memory that the caller keeps.
  void Keep(uint64_t bytes) {
    kept_ += bytes;
    if (kept_ > kMostKept)
      throw Refusal(
          absl::StrCat("holds more than the limit of ", FormatSize(kMostKept), " of records"));
  }

 private:
  static const char* NameOf(Key key) { return kKeyNames[static_cast<size_t>(key)]; }

  std::vector<std::pair<const char*, uint64_t>> path_;
  uint64_t visits_left_;
  uint64_t total_ = 0;
  uint64_t kept_ = 0;
};

}  // namespace vramtrace::torch_snapshot
