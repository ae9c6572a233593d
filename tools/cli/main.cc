#include <CLI/CLI.hpp>
#include <csignal>

#include "tools/cli/commands.h"
#include "tools/cli/help.h"
#include "tools/cli/interrupt.h"
#include "tracker/report/export/export.h"

// It only prints the stack if the command crashes, and few distributions have it.
#if __has_include(<backward.hpp>)
#include <backward.hpp>
#endif

namespace {

void AddGateOptions(CLI::App& command, vramtrace::cli::GateOptions& gate) {
  command.add_flag("--fail-on-leak{1MiB}")
      ->description("Exit with 23 if what has piled up or leaked is over =SIZE")
      ->each([&](const std::string& size) { gate.limit = size; });
  command
      .add_option("--max-peak", gate.max_peak, "Exit with 23 if a device's live bytes go higher")
      ->type_name("SIZE");
  command
      .add_option("--suppressions", gate.suppressions, "Accept the findings that this file lists")
      ->allow_extra_args(false)
      ->type_name("FILE");
  command
      .add_option("--baseline", gate.baseline, "Count only what is beyond this JSON report or run")
      ->type_name("PATH");
  command
      .add_option("--if-incomplete", gate.if_incomplete,
                  "If a leak could have been missed: fail with 2 (the default), or warn")
      ->type_name("HOW");
}

CLI::App* AddFit(CLI::App& app, vramtrace::cli::FitOptions& options) {
  CLI::App* fit = app.add_subcommand("fit", "Find the largest batch or other number that fits");
  fit->add_option("--budget", options.budget,
                  "The size of the card to fit (this one's free memory)")
      ->type_name("SIZE");
  fit->add_option("--min", options.least, "The least number that the program takes (1)")
      ->type_name("N");
  fit->add_option("--max", options.most, "The greatest")->type_name("N");
  fit->add_option("--multiple-of", options.multiple_of, "Try only multiples of this")
      ->type_name("N");
  fit->add_option("--min-steps", options.fewest_steps, "Let each run take at least so many steps")
      ->type_name("N");
  fit->add_flag("--no-trace", options.is_untraced,
                "Do without ptrace; then not every overwritten file is put back");
  fit->add_flag("--json", options.as_json, "Print JSON");
  return fit;
}

CLI::App* AddAttach(CLI::App& app, std::string& pid, vramtrace::cli::AttachOptions& options,
                    vramtrace::cli::PrintOptions& print_options) {
  CLI::App* attach =
      app.add_subcommand("attach", "Show what holds memory in a program that is already running");
  attach->add_option("PID", pid, "A Python or LibTorch process, or one that started some")
      ->required();
  attach->add_option("--duration", options.duration, "Watch it for so long, and say what grew")
      ->type_name("SECONDS");
  attach
      ->add_option("-o,--output", options.output, "Keep the snapshots in this new or empty folder")
      ->type_name("DIR");
  attach->add_flag("--json", print_options.as_json, "Print JSON");
  attach->add_flag("--all", print_options.in_full, "Leave nothing out of the text");
  return attach;
}

}  // namespace

int main(int argc, char** argv) {
  namespace cli = vramtrace::cli;
  CLI::App app("Finds what holds GPU memory after each fold, and which line to change.",
               "vramtrace");
  app.set_version_flag("--version", "vramtrace " VRAMTRACE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(24);

  cli::RunOptions run_options;
  CLI::App* run = app.add_subcommand("run", "Run a program under the tracker, and report on it");
  run->add_option("-o,--output", run_options.output, "A new or empty folder, or its own job's")
      ->type_name("DIR");
  run->add_option("--fold", run_options.fold_function,
                  "Each call of this Python function is a fold")
      ->type_name("FUNCTION");
  run->add_option("--fold-range", run_options.fold_range,
                  "Each NVTX range with a matching name is a fold")
      ->type_name("GLOB");
  run->add_flag("--no-find-folds", run_options.finds_no_folds,
                "Where no fold is marked, do not look for folds or steps");
  run->add_option("--graph-every", run_options.graph_every,
                  "Read the holders after every Nth fold, however short the folds are")
      ->type_name("N");
  run->add_option("--budget", run_options.budget,
                  "Fail allocations as a card of this size would; with no GPU, CPU tensors")
      ->type_name("SIZE");
  run->add_flag("--timing", run_options.is_timing, "Also say why each fold leaves the GPU idle");
  run->add_option("--max-log", run_options.max_log,
                  "The most that a process's event log may take (1GiB)")
      ->type_name("SIZE");
  run->add_option("command", run_options.command, "The program and its arguments, after --")
      ->type_name("");
  run->positionals_at_end();

  std::string path;
  std::string after;
  cli::PrintOptions print_options;
  CLI::App* report = app.add_subcommand("report", "Report on a recording");
  report->add_option("PATH", path, "A run's folder, one snapshot, or a snapshot from PyTorch")
      ->required();
  report->add_option("--rank", print_options.rank, "Report on this rank of a job alone")
      ->type_name("N");
  CLI::App* diff =
      app.add_subcommand("diff", "Show what one snapshot holds and an earlier one did not");
  diff->add_option("BEFORE", path, "A snapshot, or a run's folder for its last")->required();
  diff->add_option("AFTER", after, "The same")->required();
  for (CLI::App* command : {report, diff}) {
    command->add_flag("--json", print_options.as_json, "Print JSON");
    command->add_flag("--all", print_options.in_full, "Leave nothing out of the text");
    command->add_option("--html", print_options.html_file, "Write one page that opens offline")
        ->type_name("FILE")
        ->excludes("--json");
    command->add_flag("--markdown", print_options.as_markdown, "Print a summary for a pull request")
        ->excludes("--json", "--html");
  }
  cli::GateOptions gate;
  for (CLI::App* command : {run, report}) AddGateOptions(*command, gate);
  bool verifies = false;
  CLI::App* fix =
      app.add_subcommand("fix", "Print the report's edits as a diff, and change no file");
  fix->add_option("RUN", path, "A run's folder, or one snapshot")->required();
  fix->add_flag("--verify", verifies, "Run the command after -- with the edits, and compare");

  cli::FitOptions fit_options;
  CLI::App* fit = AddFit(app, fit_options);

  vramtrace::exports::Request to_export;
  CLI::App* exporter = app.add_subcommand("export", "Write a recording for another tool's viewer");
  exporter->add_option("PATH", to_export.path, "Whatever report takes")->required()->type_name("");
  exporter->add_option("--to", to_export.format, "pytorch or perfetto")
      ->required()
      ->type_name("FORMAT");
  exporter
      ->add_option("-o,--output", to_export.output, "The file to write, or - for standard output")
      ->required()
      ->type_name("FILE");
  exporter->add_option("--rank", to_export.rank, "This rank of a job alone")->type_name("N");
  exporter->add_option("--max-events", to_export.most_events, "The most events to write (1000000)")
      ->type_name("N");
  cli::WatchOptions watch_options;
  CLI::App* watch = app.add_subcommand("watch", "Show a run's memory live, until it is over");
  watch->add_option("DIR", path, "A run's folder, which need not exist yet")->required();
  watch->add_flag("--once", watch_options.is_once, "Print one frame, and exit");
  watch
      ->add_option("--interval", watch_options.interval,
                   "The time between frames (1), or between files (15)")
      ->type_name("SECONDS");
  watch->add_option("--rank", watch_options.rank, "Show this rank of a job alone")->type_name("N");
  watch
      ->add_option("--prometheus", watch_options.metrics_file,
                   "Keep this file of metrics, and show nothing")
      ->type_name("FILE");
  std::string pid;
  CLI::App* snapshot =
      app.add_subcommand("snapshot", "Take a snapshot of a running program, and print its path");
  snapshot->add_option("PID", pid, "A tracked process of yours, or one that started some")
      ->required();
  cli::AttachOptions attach_options;
  CLI::App* attach = AddAttach(app, pid, attach_options, print_options);
  std::string finding;
  bool is_confirmed = false;
  CLI::App* release = app.add_subcommand("release", "Free a finding's memory in a running program");
  release->add_option("PID", pid, "As for attach")->required();
  release->add_option("FINDING_ID", finding, "From the report of attach")->required();
  release->add_flag("--yes", is_confirmed, "Do not ask");
  std::string python;
  CLI::App* doctor = app.add_subcommand("doctor", "Check what can be tracked on this machine");
  doctor->add_option("--python", python, "The Python to try (the one on the PATH)")
      ->type_name("PATH");
  for (CLI::App* command : {report, diff, fix, watch, snapshot, attach, release}) {
    for (CLI::Option* option : command->get_options(&CLI::Option::get_positional))
      option->type_name("");
  }
  app.footer(cli::kHelp);
  for (const auto& [command, help] : {std::pair(run, cli::kRunHelp),
                                      {report, cli::kReportHelp},
                                      {diff, cli::kDiffHelp},
                                      {fix, cli::kFixHelp},
                                      {fit, cli::kFitHelp},
                                      {exporter, cli::kExportHelp},
                                      {snapshot, cli::kSnapshotHelp},
                                      {watch, cli::kWatchHelp},
                                      {attach, cli::kAttachHelp},
                                      {release, cli::kReleaseHelp},
                                      {doctor, cli::kDoctorHelp}})
    command->footer(help);
  // An empty shell variable, or a bare --html, would take the next option for its value.
  const auto is_no_option = [](const std::string& value) {
    return value.starts_with("--") ? "its value is missing, before " + value : "";
  };
  for (CLI::App* command : {run, report, diff, fit, exporter, attach, watch}) {
    for (CLI::Option* option : command->get_options(&CLI::Option::nonpositional)) {
      if (option->get_expected_min() > 0) option->check(is_no_option);
    }
  }
  CLI::App* driver_probe = app.add_subcommand("driver-probe")->group("");
  CLI::App* analyze = app.add_subcommand("analyze")->group("");
  analyze->add_option("PATH", path)->required();
  std::vector<std::string> request;
  analyze->add_option("REQUEST", request);

  // Whatever follows -- is the program's, even if it looks like an option or a subcommand.
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  const bool has_program =
      argc > 1 &&
      (argv[1] == std::string_view("run") || argv[1] == std::string_view("fix") ||
       argv[1] == std::string_view("fit")) &&
      dashes != argv + argc;
  try {
    app.parse(has_program ? static_cast<int>(dashes - argv) : argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<CLI::App*> given = app.get_subcommands();
    for (char** word = argv + 1; word + 1 < dashes; ++word) {
      if (*word == std::string_view("--fail-on-leak") && word[1][0] >= '0' && word[1][0] <= '9')
        return cli::Fail(std::string("a limit follows an equals sign: --fail-on-leak=") + word[1]);
    }
    return cli::Fail(std::string(error.what()) + "; see vramtrace " +
                     (given.empty() ? "" : given.front()->get_name() + " ") + "--help");
  }
  if (has_program) {
    if (!run_options.command.empty())
      return cli::Fail("'" + run_options.command.front() +
                       "' is not an option of run; see vramtrace run --help");
    run_options.command.assign(dashes + 1, argv + argc);
  }
  if (*run) return cli::Run(run_options, gate);
  if (*fix) return cli::Fix(path, verifies, run_options.command);

#if __has_include(<backward.hpp>)
  const backward::SignalHandling print_crashes;
#endif
  std::signal(SIGXFSZ, SIG_IGN);  // A file at its size limit is an error, and no crash.
  cli::EndOnInterrupt();
  if (*fit) return cli::Fit(fit_options, run_options.command);
  if (*report) return cli::Report(path, print_options, gate);
  if (*diff) return cli::Diff(path, after, print_options);
  if (*exporter) return cli::Export(to_export);
  if (*watch) return cli::Watch(path, watch_options);
  if (*snapshot) return cli::Snapshot(pid);
  if (*attach) return cli::Attach(pid, attach_options, print_options);
  if (*release) return cli::Release(pid, finding, is_confirmed);
  if (*doctor) return cli::Doctor(python);
  if (*driver_probe) return cli::DriverProbe();
  if (*analyze) return cli::Analyze(path, request);
  return cli::Fail(
      "give a subcommand: run, attach, release, report, fix, fit, diff, export, snapshot, watch or "
      "doctor; see vramtrace --help");
}
