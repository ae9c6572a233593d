#include "tracker/analysis/gate/baseline.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace vramtrace::gate {
namespace {

using Json = nlohmann::json;

constexpr double kMostBytes = 0x1p56;
constexpr char kNotReport[] = "this is not a report; make one with: vramtrace report DIR --json";

class Handler final : public Json::json_sax_t {
 public:
  bool null() override { return Value(place() == kGrowth); }
  bool boolean(bool) override { return Value(false); }
  bool binary(binary_t&) override { return Value(false); }
  bool number_integer(int64_t number) override { return Number(static_cast<double>(number)); }
  bool number_unsigned(uint64_t number) override { return Number(static_cast<double>(number)); }
  bool number_float(double number, const std::string&) override { return Number(number); }

  bool string(std::string& text) override {
    if (place() == kId) finding_.id = text;
    if (place() == kVerdict) finding_.is_leaked = text == "leaked";
    return Value(place() == kId || place() == kVerdict);
  }

  bool key(std::string& key) override {
    open_.back().key = std::move(key);
    return true;
  }

  bool start_object(size_t) override {
    const Place at = place();
    if (at == kFinding) finding_ = {};
    if (at == kFold) ++folds_;
    return Open(at == kReport || at == kProcess || at == kFinding || at == kFold);
  }

  bool start_array(size_t) override {
    has_processes_ |= place() == kProcesses;
    return Open(place() == kProcesses || place() == kFindings || place() == kFolds);
  }

  bool end_object() override {
    const Place closed = open_.back().place;
    open_.pop_back();
    if (closed == kReport) return (has_schema_ && has_processes_) || Refuse(kNotReport);
    if (closed == kFinding) return AddFinding();
    if (closed != kProcess) return true;
    for (auto& [id, amount] : process_) amount.folds = folds_;
    Merge(std::exchange(process_, {}), amounts);
    folds_ = 0;
    return true;
  }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& fault) override {
    // The message begins with its number in brackets, and may end with a whole long token.
    const std::string message = std::string(fault.what()).substr(0, 240);
    return Refuse(open_.empty() && !has_schema_ ? kNotReport
                                                : "the JSON is cut short or damaged:" +
                                                      message.substr(message.find(']') + 1));
  }

  Amounts amounts;
  std::string error;

 private:
  enum Place : uint8_t {
    kElsewhere,
    kReport,
    kSchema,
    kProcesses,
    kProcess,
    kFolds,
    kFold,
    kFindings,
    kFinding,
    kId,
    kVerdict,
    kBytes,
    kGrowth,
  };
  struct Container {
    Place place;
    std::string key;
  };
  struct Finding {
    std::string id;
    std::optional<bool> is_leaked;
    std::optional<int64_t> bytes;
    int64_t growth = 0;
  };

  // Of the value that comes next.
  Place place() const {
    if (open_.empty()) return kReport;
    const auto& [parent, key] = open_.back();
    switch (parent) {
      case kReport:
        return key == "schema" ? kSchema : key == "processes" ? kProcesses : kElsewhere;
      case kProcesses:
        return kProcess;
      case kProcess:
        return key == "folds" ? kFolds : key == "findings" ? kFindings : kElsewhere;
      case kFolds:
        return kFold;
      case kFindings:
        return kFinding;
      case kFinding:
        if (key == "id" || key == "verdict") return key == "id" ? kId : kVerdict;
        return key == "bytes"                                       ? kBytes
               : key == "bytes_per_fold" || key == "bytes_per_step" ? kGrowth
                                                                    : kElsewhere;
      default:
        return kElsewhere;
    }
  }

  bool Refuse(std::string cause) {
    error = std::move(cause);
    return false;
  }

  bool Value(bool is_expected) {
    if (is_expected || place() == kElsewhere) return true;
    if (open_.empty()) return Refuse(kNotReport);
    const Container& named = open_.back().key.empty() ? open_.end()[-2] : open_.back();
    return Refuse(absl::StrCat("\"", named.key, "\" has a value that no report gives it"));
  }

  bool Open(bool is_expected) {
    if (open_.size() == kMaxBaselineDepth)
      return Refuse(absl::StrCat("it is nested over ", kMaxBaselineDepth, " deep"));
    if (!Value(is_expected)) return false;
    open_.push_back({place()});
    return true;
  }

  bool Number(double number) {
    const Place at = place();
    if (at == kSchema) {
      has_schema_ = true;
      return number == 1 || Refuse("its schema is not 1, the one that this release reads");
    }
    if (std::abs(number) > kMostBytes || (at == kBytes && number < 0)) return Value(false);
    if (at == kBytes) finding_.bytes = static_cast<int64_t>(number);
    if (at == kGrowth) finding_.growth += static_cast<int64_t>(number);
    return Value(at == kBytes || at == kGrowth);
  }

  bool AddFinding() {
    const std::string id = absl::AsciiStrToLower(finding_.id);
    if (id.size() != 16 || !finding_.is_leaked || !finding_.bytes)
      return Refuse("a finding lacks its \"id\" of 16 digits, its \"verdict\" or its \"bytes\"");
    constexpr auto kMost = static_cast<int64_t>(kMostBytes);
    Amount& amount = process_[id];
    amount.growth = std::clamp(amount.growth + finding_.growth, -kMost, kMost);
    if (*finding_.is_leaked) amount.leaked = std::min(amount.leaked + *finding_.bytes, kMost);
    return std::max(process_.size(), amounts.size()) <= kMaxBaselineIds ||
           Refuse(absl::StrCat("it has over ", kMaxBaselineIds, " findings"));
  }

  std::vector<Container> open_;
  Finding finding_;
  Amounts process_;
  int64_t folds_ = 0;
  bool has_schema_ = false;
  bool has_processes_ = false;
};

absl::Status Problem(const std::string& name, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat(name, ": ", cause));
}

}  // namespace

void Merge(const Amounts& process, Amounts& baseline) {
  for (const auto& [id, amount] : process) {
    Amount& most = baseline.try_emplace(id, amount).first->second;
    most.growth = std::max(most.growth, amount.growth);
    if (amount.leaked > most.leaked) most = {most.growth, amount.leaked, amount.folds};
  }
}

absl::StatusOr<Amounts> ParseBaseline(FILE* file, const std::string& name) {
  Handler handler;
  if (Json::sax_parse(file, &handler)) return std::move(handler.amounts);
  return Problem(name, std::ferror(file) != 0 ? std::strerror(errno) : handler.error);
}

absl::StatusOr<Amounts> ReadBaseline(const std::string& path) {
  if (struct stat status{};
      stat(path.c_str(), &status) == 0 && std::cmp_greater(status.st_size, kMaxBaselineBytes))
    return Problem(path, "a baseline may have 4 GiB at most");
  FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return Problem(path, std::strerror(errno));
  absl::StatusOr<Amounts> amounts = ParseBaseline(file, path);
  std::fclose(file);
  return amounts;
}

}  // namespace vramtrace::gate
