#include "tracker/analysis/analyze.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "tools/cli/commands.h"
#include "tracker/analysis/why.h"
#include "tracker/recording/nearest_graphs.h"
#include "tracker/recording/recording.h"
#include "tracker/report/report.h"
#include "tracker/report/why_text.h"

namespace vramtrace::cli {
namespace {

int Write(const std::string& json, const std::string& text) {
  const std::string output = json + '\0' + text;
  return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : kUsageError;
}

int Write(analysis::Result result) {
  // The reader is that very process, which needs no telling that it still runs.
  const std::string json = report::ToJson(result);
  for (analysis::ProcessResult& process : result.processes) process.is_complete = true;
  return Write(json, report::ToText(result, false));
}

int AnalyzeBlocks(const std::string& path, const format::Snapshot& snapshot,
                  const std::vector<uint64_t>& bounds) {
  if (bounds.size() % 2 != 0) return Fail("each range of blocks needs a first id and an end");
  analysis::Scope scope;
  for (size_t i = 0; i < bounds.size(); i += 2) scope.push_back({bounds[i], bounds[i + 1]});
  recording::Reader reader;
  analysis::ProcessResult process = analysis::AnalyzeScope(
      snapshot, scope, recording::FindNearestGraphs(reader, path, snapshot).witnesses);
  process.folder = path.substr(0, path.rfind('/'));
  return Write({{std::move(process)}});
}

int AnalyzeObject(const format::Snapshot& snapshot, const std::vector<uint64_t>& nodes) {
  if (nodes.empty() || *std::max_element(nodes.begin(), nodes.end()) >= snapshot.nodes.size())
    return Fail("the snapshot has no such object");
  const analysis::Why why =
      analysis::FindWhy(snapshot, nodes.front(), {nodes.begin() + 1, nodes.end()});
  return Write(report::ToJson({{{.process = snapshot.process, .findings = {why.finding}}}}),
               report::ToText(why));
}

}  // namespace

int Analyze(const std::string& path, const std::vector<std::string>& request) {
  if (request.empty()) {
    absl::StatusOr<analysis::Result> result =
        recording::Reader({.with_last_states = false}).Report(path);
    return result.ok() ? Write(*std::move(result)) : Fail(std::string(result.status().message()));
  }
  std::vector<uint64_t> numbers(request.size() - 1);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!absl::SimpleAtoi(request[i + 1], &numbers[i]))
      return Fail("'" + request[i + 1] + "' is not a number");
  }
  const absl::StatusOr<format::Snapshot> snapshot = recording::Reader().Load(path);
  if (!snapshot.ok()) return Fail(std::string(snapshot.status().message()));
  if (request.front() == "blocks") return AnalyzeBlocks(path, *snapshot, numbers);
  if (request.front() == "why") return AnalyzeObject(*snapshot, numbers);
  return Fail("'" + request.front() + "' is neither blocks nor why");
}

}  // namespace vramtrace::cli
