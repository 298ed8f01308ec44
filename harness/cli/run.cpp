#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "harness/cli/catalog.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/nsight.h"
#include "harness/cli/progress.h"
#include "harness/cli/run_spec.h"
#include "harness/cli/workers.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/plan/requests.h"
#include "harness/results/exports.h"
#include "harness/results/report.h"
#include "harness/results/run_directory.h"
#include "harness/supervisor/sweep.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;
using Records = std::map<std::size_t, Record>;

std::set<Outcome> parse_retry(const std::string& text) {
  const std::vector<std::string> known{"wrong", "oom", "timeout", "crash", "error"};
  std::set<Outcome> outcomes;
  if (text.empty()) return outcomes;
  for (const std::string& name : split(text, ',')) {
    const auto outcome = parse_outcome(name);
    if (!outcome || std::ranges::count(known, name) == 0) {
      throw InputError(unknown_name("outcome to retry", name, known));
    }
    outcomes.insert(*outcome);
  }
  return outcomes;
}

void refuse_if_different(const fs::path& directory, std::string_view what,
                         const std::vector<std::string>& found) {
  if (found.empty()) return;
  throw InputError(
      fmt::format("{} holds a run {}: {}. Only the same sweep resumes; give -o another directory",
                  directory.string(), what, join(found, "; ")));
}

/// The run that this one continues, less the records to be retried.
std::optional<Results> find_earlier(const fs::path& directory, const Plan& plan,
                                    const std::set<Outcome>& retry) {
  std::optional<Results> earlier = find_run(directory, Samples::drop);
  if (earlier) {
    refuse_if_different(directory, "of another spec", differences(earlier->header.plan, plan));
    std::erase_if(earlier->records,
                  [&](const auto& entry) { return retry.contains(entry.second.outcome); });
  }
  return earlier;
}

void dry_run(const Plan& plan, const std::optional<Results>& earlier) {
  Table table{.heading = {plan.scenario}, .columns = {{"axis"}, {"values"}}};
  for (const Dimension& axis : plan.grid.dimensions()) {
    table.rows.push_back({{axis.name, abbreviate(axis.values)}});
  }
  if (!plan.grid.draws().columns.empty()) {
    const Case first = plan.grid.expand({{plan.grid.draws().axis, 0}});
    table.heading.push_back("The first is " + to_text(first));
  }
  const std::size_t live = plan.grid.by_shape().size();
  const std::size_t done = earlier ? earlier->records.size() : 0;
  table.footer = {fmt::format("{} to run, {} skipped{}", counted(live - done, "case"),
                              with_commas(plan.grid.size() - live),
                              earlier ? ", " + with_commas(done) + " already finished" : "")};
  print(table);
}

/// Such cases run, but their times could be taken for something that they are not.
void warn_of_idle_axes(const Grid& grid, const std::string& device) {
  const std::vector<std::string> idle = device == "cpu" ? std::vector<std::string>{"cudnn", "tf32"}
                                                        : std::vector<std::string>{"mkldnn"};
  for (const std::string& name : idle) {
    if (grid.find(name) != nullptr) {
      tell(fmt::format("warning: the axis {} has no effect on tensors on {}", name, device));
    }
  }
  cpu_set_t allowed{};
  const Dimension* const threads = grid.find("threads");
  if (threads != nullptr && ::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    const Value most = std::ranges::max(threads->values);
    if (most > Value{std::int64_t{CPU_COUNT(&allowed)}}) {
      tell(fmt::format("warning: threads={} will share {}", to_text(most),
                       counted(CPU_COUNT(&allowed), "core")));
    }
  }
}

std::size_t progress_columns() {
  if (!is_terminal(STDERR_FILENO)) return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Runs what is left of the plan into the journal.
void sweep(const Plan& plan, const Records& finished, Station& station, JournalWriter& journal,
           const Interrupts& interrupts) {
  const std::size_t total = plan.grid.by_shape().size();
  tell(fmt::format("{}: {} {}{}", plan.scenario, counted(total, "case"),
                   describe_device(station.provenance()),
                   finished.empty() ? "" : ", resuming after " + with_commas(finished.size())));
  OutcomeCounts counts;
  for (const auto& [index, record] : finished) counts.add(record.outcome);
  Progress progress{total, counts, finished.size(), progress_columns()};
  const auto start = std::chrono::steady_clock::now();
  std::exception_ptr stopped;
  try {
    run_sweep(plan, finished, station, [&](const Record& record, bool replaces) {
      journal.append(record);
      if (!replaces)
        write_all(STDERR_FILENO,
                  progress.advance(record, std::chrono::steady_clock::now() - start));
      interrupts.check();
    });
  } catch (...) {
    stopped = std::current_exception();
  }
  write_all(STDERR_FILENO, progress.clear());
  station.retire();
  if (stopped) std::rethrow_exception(stopped);
}

Results save_tensors(const RunDirectory& directory) {
  // From the journal, so that the file never holds what a resumed run would not.
  JournalContents contents = read_journals(directory.path(), Samples::drop);
  if (!contents.results) throw MachineError(directory.journal().string() + " has been deleted");
  replace_file(directory.tensors(), to_pth(*contents.results));
  return *std::move(contents.results);
}

void print_report(const Results& results, const RunDirectory& directory) {
  Table table = make_report(results);
  if (table.rows.size() > 200 && is_terminal(STDOUT_FILENO)) {
    std::erase_if(table.rows, [](const Table::Row& row) { return row.tone != Table::Tone::fault; });
    table.footer.push_back(
        fmt::format("`ksweep show {}` prints every case.", directory.path().string()));
  }
  print(table);
  tell("Saved " + directory.tensors().string());
}

}  // namespace

int run(const RunOptions& options) {
  const Interrupts interrupts;
  const std::set<Outcome> retry = parse_retry(options.retry);
  Spec spec = make_spec(options);
  Subject subject = find_subject(spec, interrupts);
  const Plan plan{.scenario = subject.info.name,
                  .definition = spec.definition,
                  .grid = make_grid(spec, subject.info),
                  .settings = spec.settings};
  subject.target.calls = JobMaker{plan}.rehearse();
  if (options.dry_run) {
    std::error_code absent;
    const bool exists = fs::is_directory(options.output, absent);
    dry_run(plan, exists ? find_earlier(options.output, plan, retry) : std::nullopt);
    return 0;
  }
  if (options.output.empty()) {
    throw InputError("run needs a directory for its results; add -o runs/NAME");
  }

  const RunDirectory directory{options.output};
  const std::optional<Results> earlier = find_earlier(directory.path(), plan, retry);
  if (!earlier && fs::exists(directory.tensors())) {
    throw InputError(
        fmt::format("{} has no journal beside it and would be overwritten; move it, or give -o "
                    "another directory",
                    directory.tensors().string()));
  }
  Equipment equipment{launcher_of(subject.command, interrupts),
                      make_hello(subject.target, plan.settings)};
  if (plan.settings.counters) equipment.count = CounterReader{plan, directory.path(), interrupts};
  Station station{std::move(equipment)};
  if (!station.lease().is_gpu() &&
      (plan.settings.counters || plan.settings.method == Method::graph)) {
    throw InputError(fmt::format("{} needs a GPU, and this run is on the CPU; leave it out",
                                 plan.settings.counters ? "--counters" : "--method graph"));
  }
  if (!station.blind_spot().empty())
    tell("warning: clocks and throttling go unseen: " + station.blind_spot());
  Provenance provenance = station.provenance();
  provenance.merge(own_provenance());
  warn_of_idle_axes(plan.grid, provenance.at("device"));
  if (earlier) {
    refuse_if_different(directory.path(), "from another build or device",
                        differences(earlier->header.provenance, provenance));
  }
  JournalWriter journal{directory.journal(),
                        {.plan = plan,
                         .provenance = provenance,
                         .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))}};
  try {
    sweep(plan, earlier ? earlier->records : Records{}, station, journal, interrupts);
  } catch (const Interrupted&) {
    tell(fmt::format("Interrupted with {}. Saved {}; the same command resumes.",
                     save_tensors(directory).counts().text(), directory.tensors().string()));
    throw;
  } catch (const MachineError&) {
    try {
      save_tensors(directory);
    } catch (const std::runtime_error& error) {
      tell(fmt::format("warning: {}", error.what()));
    }
    throw;
  }
  const Results results = save_tensors(directory);
  print_report(results, directory);
  return results.counts().any_fault() ? 1 : 0;
}

}  // namespace ksweep::cli
