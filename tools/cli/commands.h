// The subcommands. Each returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"
#include "tracker/report/html/html.h"

namespace vramtrace::exports {
struct Request;
}

namespace vramtrace::gate {
struct Judgement;
}

namespace vramtrace::cli {

// A wrong call, or a file that cannot be read.
inline constexpr int kUsageError = 2;
// As LeakSanitizer has it.
inline constexpr int kLeakFound = 23;

// Any of them turns the gate on.
struct GateOptions {
  std::optional<std::string> limit;
  std::vector<std::string> suppressions;
  std::optional<std::string> baseline;
  std::optional<std::string> max_peak;
  std::optional<std::string> if_incomplete;
};

struct RunOptions {
  std::string output;
  std::string fold_function;
  std::string fold_range;
  std::string max_log;
  std::optional<std::string> graph_every;
  std::optional<std::string> budget;
  bool finds_no_folds = false;
  bool is_timing = false;
  std::vector<std::string> command;
};

struct FitOptions {
  std::optional<std::string> budget;
  std::optional<std::string> least;
  std::optional<std::string> most;
  std::optional<std::string> multiple_of;
  std::optional<std::string> fewest_steps;
  bool is_untraced = false;
  bool as_json = false;
};

struct PrintOptions {
  std::optional<std::string> html_file;
  bool as_json = false;
  bool in_full = false;
  std::optional<int32_t> rank;
  bool as_markdown = false;
  const gate::Judgement* judgement = nullptr;
};

struct WatchOptions {
  bool is_once = false;
  std::optional<double> interval;  // In seconds.
  std::optional<int32_t> rank;
  std::optional<std::string> metrics_file;
};

struct AttachOptions {
  std::optional<std::string> output;
  std::optional<double> duration;  // In seconds.
};

int Run(const RunOptions& options, const GateOptions& gate_options);
int Report(const std::string& path, PrintOptions options, const GateOptions& gate_options);
int Diff(const std::string& before, const std::string& after, const PrintOptions& options);
// With a `command`, it also runs that with the edits.
int Fix(const std::string& path, bool verifies, const std::vector<std::string>& command);
int Fit(const FitOptions& options, const std::vector<std::string>& command);
int Export(const exports::Request& request);
int Watch(const std::string& folder, const WatchOptions& options);
int KeepMetrics(const std::string& folder, const WatchOptions& options);
int Snapshot(const std::string& pid);
int Attach(const std::string& pid, const AttachOptions& options, const PrintOptions& print_options);
int Release(const std::string& pid, const std::string& finding, bool is_confirmed);
// `python` may be empty, for the one on the PATH.
int Doctor(const std::string& python);

// For Doctor, which runs it under the tracker.
int DriverProbe();

// For vramtrace::Analyze(): prints the JSON report, a zero byte, and the text report.
// A `request` of "blocks FIRST END..." limits a snapshot's report to those ranges of ids, and one
// of "why NODE..." asks what holds an object and its blocks.
int Analyze(const std::string& path, const std::vector<std::string>& request);

// Prints one line on standard error, and returns kUsageError.
int Fail(std::string message);

int Print(const absl::StatusOr<analysis::Result>& result, const PrintOptions& options,
          const html::Sources& sources);

// `file` may be "-", for standard output.
int WriteHtml(const analysis::Result& result, const html::Sources& sources,
              const std::string& file);

}  // namespace vramtrace::cli
