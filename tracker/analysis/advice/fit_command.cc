#include "tracker/analysis/advice/fit_command.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tracker/analysis/advice/oom_advice.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/common/privacy/names.h"

namespace vramtrace::analysis {
namespace {

bool IsNumber(const std::string& word) {
  return !word.empty() && std::ranges::all_of(word, absl::ascii_isdigit);
}

bool NamesTrainingBatch(const std::string& option) {
  const std::string name = absl::AsciiStrToLower(option);
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return name == "-b" || name == "--bs" || name == "bs" || name.ends_with("batch") ||
         (has("batch") && has("size") && !has("val") && !has("test"));
}

// Such as --seq-len or --image-size.
bool NamesOtherSize(const std::string& option) {
  const std::string name = absl::AsciiStrToLower(option);
  return name.find("batch") == std::string::npos &&
         std::ranges::any_of(
             std::array{"seq", "length", "tokens", "size", "resolution", "width"},
             [&](const char* part) { return name.find(part) != std::string::npos; });
}

// The report may end up in a CI log, so only words made of names and short numbers are repeated.
std::string ShellWord(const std::string& word, const std::string& option) {
  constexpr size_t kLongestNumber = 6;
  const std::vector<std::string> parts =
      absl::StrSplit(word, absl::ByAnyChar("/.,-"), absl::SkipEmpty());
  const bool is_plain = std::ranges::all_of(parts, [](const std::string& part) {
    const bool is_word =
        std::ranges::all_of(part, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    return is_word && (privacy::LooksLikeName(part) || part.size() <= kLongestNumber);
  });
  return is_plain && !word.empty() && !privacy::NamesCredential(option) ? word : "...";
}

// "" if `is_size` accepts no option of the command that has a number.
std::string WithPlaceholder(std::span<const std::string> command,
                            bool (*is_size)(const std::string&)) {
  std::vector<std::string> words;
  bool has_placeholder = false;
  // A command's only number is the likeliest, if no option says what it is.
  const bool has_one_number = std::ranges::count_if(command, IsNumber) == 1;
  for (size_t i = 0; i < command.size(); ++i) {
    const size_t equals = command[i].find('=');
    const bool is_joined = equals != std::string::npos;
    const bool follows_option =
        i > 0 && command[i - 1].starts_with('-') && !command[i].starts_with('-');
    const std::string option = is_joined        ? command[i].substr(0, equals)
                               : follows_option ? command[i - 1]
                                                : "";
    const std::string value = is_joined ? command[i].substr(equals + 1) : command[i];
    const bool is_batch = !has_placeholder && IsNumber(value) &&
                          (is_size(option) || (option.empty() && has_one_number));
    has_placeholder |= is_batch;
    words.push_back((is_joined ? ShellWord(option, "") + "=" : "") +
                    (is_batch ? "{}" : ShellWord(value, option)));
  }
  return has_placeholder ? absl::StrJoin(words, " ") : "";
}

std::string GuessCommand(const ProcessResult& process, const OomResult& oom) {
  const auto script = std::find_if(oom.stack.rbegin(), oom.stack.rend(),
                                   [](auto& frame) { return frame.is_user && frame.is_python; });
  const bool is_python = script != oom.stack.rend();
  const std::string name(rules::BaseName(is_python ? script->file : process.process.program));
  return absl::StrCat(is_python ? "python " : "./", ShellWord(name, ""), " --batch-size {}");
}

std::string ExactSize(uint64_t bytes) {
  constexpr std::pair<uint64_t, const char*> kUnits[] = {{1 << 30, "GiB"}, {1 << 20, "MiB"}};
  for (const auto& [unit, name] : kUnits) {
    if (bytes % unit == 0) return absl::StrCat(bytes / unit, name);
  }
  return absl::StrCat(bytes);
}

// A failure after the first steps is of a validation pass or a long batch, which a run of `fit` has
// to reach too. With a quarter of the batch, that takes four times the steps.
std::string StepsOption(uint64_t steps) {
  constexpr uint64_t kFirstSteps = 2;
  constexpr uint64_t kMostStepsToRepeat = 1000;
  return steps > kFirstSteps && steps <= kMostStepsToRepeat
             ? absl::StrCat("--min-steps ", 4 * (steps + 1), " ")
             : "";
}

}  // namespace

void SuggestFit(std::span<const std::string> command, Result& result) {
  for (ProcessResult& process : result.processes) {
    const uint64_t budget = process.process.budget;
    if (process.FatalOom() == nullptr || process.imported) continue;
    OomResult& oom = process.ooms.back();
    if (!MayFitWithSmallerBatch(oom) || (oom.record.device < 0 && budget == 0)) continue;
    std::string given = WithPlaceholder(command, NamesTrainingBatch);
    if (given.empty()) given = WithPlaceholder(command, NamesOtherSize);
    oom.fit_command =
        absl::StrCat("vramtrace fit ", budget != 0 ? "--budget " + ExactSize(budget) + " " : "",
                     StepsOption(process.steps.count), "-- ",
                     given.empty() ? GuessCommand(process, oom) : given);
  }
}

}  // namespace vramtrace::analysis
