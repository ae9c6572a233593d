#include <istream>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/read/torch_snapshot/parse.h"

namespace vramtrace::torch_snapshot {
namespace {

// Feeds the library's parser, and builds what it reports.
class Adapter : public std::streambuf, public nlohmann::json::json_sax_t {
 public:
  Adapter(Input& input, Builder& builder) : input_(input), builder_(builder) {}

  bool null() override { return Push(Value()); }
  bool boolean(bool value) override { return Push(builder_.Integer(value ? 1 : 0)); }
  bool number_integer(int64_t value) override { return Push(builder_.Integer(value)); }
  bool number_unsigned(uint64_t value) override { return Push(builder_.Integer(value)); }
  bool number_float(double value, const std::string&) override {
    return Push(builder_.Number(value));
  }
  bool string(std::string& value) override { return Push(builder_.Text(value)); }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t&) override { return Push(Value(Value::kOther)); }
  bool start_object(size_t) override { return Open(Value::kDict); }
  bool start_array(size_t) override { return Open(Value::kList); }
  bool end_object() override {
    builder_.SetItems(builder_.TakeMark());
    return true;
  }
  bool end_array() override {
    builder_.Append(builder_.TakeMark());
    return true;
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    if (has_ended_) return false;
    // The library's own label goes, and so does its quotation of the file, which may be huge.
    std::string_view text = error.what();
    text.remove_prefix(text.find("] ") + 2);
    constexpr size_t kLongestMessage = 200;
    text = text.substr(0, std::min(text.find("; last read"), kLongestMessage));
    throw Refusal(absl::StrCat("is damaged: JSON ", std::string(text)));
  }

 private:
  int_type underflow() override {
    has_ended_ = !input_.Has(1);
    if (has_ended_) return traits_type::eof();
    if (since_value_ > kLongestToken) {
      throw Refusal(absl::StrCat("has a string, or a gap between values, longer than the limit of ",
                                 FormatSize(kLongestToken)));
    }
    const std::string_view bytes = input_.Take(input_.ready().size());
    since_value_ += bytes.size();
    char* const begin = const_cast<char*>(bytes.data());
    setg(begin, begin, begin + bytes.size());
    return traits_type::to_int_type(*begin);
  }

  bool Push(Value value) {
    since_value_ = 0;
    builder_.Push(value);
    return true;
  }

  bool Open(Value::Kind kind) {
    Push(Value(kind));
    builder_.Mark();
    return true;
  }

  Input& input_;
  Builder& builder_;
  uint64_t since_value_ = 0;
  bool has_ended_ = false;
};

}  // namespace

Parsed ParseJson(Input& input, Builder& builder) {
  Adapter adapter(input, builder);
  std::istream stream(&adapter);
  if (nlohmann::json::sax_parse(stream, &adapter)) return {.root = builder.Top()};
  return {.root = builder.Unwind(), .is_cut = true};
}

}  // namespace vramtrace::torch_snapshot
