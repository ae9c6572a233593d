#include "tracker/report/html/html.h"

#include <zlib.h>

#include <algorithm>
#include <new>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tracker/report/html/assets.h"
#include "tracker/report/html/data.h"
#include "tracker/report/report.h"
#include "tracker/report/text/headlines.h"
#include "tracker/report/text/notes.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::html {
namespace {

using analysis::Job;
using analysis::Result;

// The other processes have their findings, and no charts.
constexpr size_t kMostCharted = 16;

// Packed and in Base64, no name in it can be taken for markup.
std::string Element(const std::string& id, const std::string& json) {
  uLongf size = compressBound(json.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(json.data()), json.size()) != Z_OK)
    throw std::bad_alloc();
  packed.resize(size);
  return absl::StrCat(R"(<script type="application/octet-stream" id=")", id, "\">",
                      absl::Base64Escape(packed), "</script>\n");
}

// A change of direction in a name would turn the text around it, as on a terminal.
void MakePrintable(Json& json) {
  if (json.is_string()) json = report::Printable(json.get_ref<const std::string&>());
  if (json.is_structured()) std::for_each(json.begin(), json.end(), MakePrintable);
}

std::string Dump(Json json) {
  MakePrintable(json);
  return json.dump();
}

std::string PolicyHashOf(const Asset& asset) {
  std::string digest;
  for (size_t i = 0; i < asset.sha256.size(); i += 2)
    digest += static_cast<char>(std::stoi(std::string(asset.sha256.substr(i, 2)), nullptr, 16));
  return absl::StrCat("'sha256-", absl::Base64Escape(digest), "'");
}

// The one that the page opens on comes first.
std::vector<size_t> ChooseCharted(const Result& result, const std::optional<Job>& job) {
  std::vector<size_t> chosen;
  const auto choose = [&](const analysis::ProcessResult* process) {
    const size_t index = process - result.processes.data();
    if (chosen.size() < kMostCharted && std::ranges::find(chosen, index) == chosen.end())
      chosen.push_back(index);
  };
  if (job && !job->ranks.empty()) {
    for (const analysis::Difference& difference : job->differences) {
      const analysis::JobRank* rank =
          difference.ranks.empty() ? nullptr : job->Find(difference.ranks.front());
      if (rank != nullptr) choose(rank->process);
    }
    choose(std::ranges::max_element(job->ranks, {}, &analysis::JobRank::growth)->process);
    choose(std::ranges::max_element(job->ranks, {}, &analysis::JobRank::peak)->process);
  }
  for (const analysis::ProcessResult& process : result.processes) choose(&process);
  return chosen;
}

Json JobJson(const Job& job, const Result& result) {
  const auto rank_json = [&](const analysis::JobRank& rank) {
    return Json{{"rank", rank.number},
                {"process", rank.process - result.processes.data()},
                {"peak", rank.peak},
                {"kept", rank.kept},
                {"growth", report::OrNull(rank.growth)}};
  };
  const auto difference_json = [](const analysis::Difference& difference) {
    return Json{{"kind", analysis::kDifferenceNames[difference.kind]},
                {"ranks", difference.ranks},
                {"text", report::RanksText(difference.ranks, false)}};
  };
  return {{"headline", report::JobHeadline(job)},
          {"unit", job.unit()},
          {"ranks", report::Array(job.ranks, rank_json)},
          {"differences", report::Array(job.differences, difference_json)}};
}

Json IndexJson(const Result& result, const Sources& sources, const std::optional<Job>& job,
               const std::vector<size_t>& charted) {
  const auto process_json = [](const analysis::ProcessResult& process) {
    return Json{{"pid", process.process.pid},
                {"rank", process.is_rank ? Json(process.process.rank) : Json()}};
  };
  return {{"version", VRAMTRACE_VERSION},
          {"path", sources.path},
          {"before", report::OrNull(sources.before)},
          {"job", job && job->ranks.size() > 1 ? JobJson(*job, result) : Json()},
          {"processes", report::Array(result.processes, process_json)},
          {"charted", charted},
          {"notes", report::NoteTexts(result.notes)},
          {"unreadable", report::Array(result.unreadable, [](auto& one) { return one.error; })}};
}

std::string ChartedElement(const Result& result, size_t index, const Sources& sources,
                           double share) {
  const analysis::ProcessResult& process = result.processes[index];
  Json json = ProcessPageJson(process, share);
  const absl::StatusOr<Charts> charts = ChartProcess(process, sources, share);
  if (charts.ok()) {
    json["charts"] = ChartsJson(*charts, share);
  } else {
    json["notes"].push_back("There are no charts: " + std::string(charts.status().message()));
  }
  return Element(absl::StrCat("process-", index), Dump(std::move(json)));
}

// Ranks are much alike, so they are packed together.
std::string OthersElement(const Result& result, const std::vector<size_t>& charted) {
  std::string json = "[";
  for (size_t i = 0; i < result.processes.size(); ++i) {
    const bool is_charted = std::ranges::find(charted, i) != charted.end();
    absl::StrAppend(&json, i == 0 ? "" : ",",
                    is_charted ? "null" : Dump(ProcessPageJson(result.processes[i], 0)));
  }
  return Element("others", json + "]");
}

}  // namespace

std::string ToHtml(const Result& result, const Sources& sources, run::Progress* progress) {
  const std::optional<Job> job = analysis::MergeRanks(result);
  const std::vector<size_t> charted = ChooseCharted(result, job);
  std::vector<std::string> elements(charted.size());
  const auto chart = [&](size_t i) {
    elements[i] =
        ChartedElement(result, charted[i], sources, 1 / static_cast<double>(charted.size()));
  };
  run::ForEachInParallel(charted.size(), chart, progress, "drawing");
  std::string data = Element("index", Dump(IndexJson(result, sources, job, charted)));
  for (const std::string& element : elements) data += element;
  data += OthersElement(result, charted);
  const std::string policy = absl::StrCat(
      "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
      "require-trusted-types-for 'script'; trusted-types 'none'; style-src ",
      PolicyHashOf(kStyle), "; script-src ", PolicyHashOf(kLibrary), " ", PolicyHashOf(kScript));
  return absl::StrReplaceAll(
      std::string(kPage.text),
      {{"{{policy}}", policy},
       {"<!-- text -->",
        absl::StrReplaceAll(report::ToText(result, false, false), {{"&", "&amp;"}, {"<", "&lt;"}})},
       {"<!-- style -->", "<style>" + std::string(kStyle.text) + "</style>"},
       {"<!-- scripts -->", absl::StrCat(data, "<script>", std::string(kLibrary.text),
                                         "</script>\n<script type=\"module\">",
                                         std::string(kScript.text), "</script>")}});
}

}  // namespace vramtrace::html
