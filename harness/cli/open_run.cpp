#include "harness/cli/open_run.h"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <ctime>

#include "harness/cli/console.h"
#include "harness/cli/earlier_run.h"
#include "harness/core/events.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/journal/retiming.h"
#include "harness/journal/versions.h"
#include "harness/process/git.h"
#include "harness/process/interrupts.h"
#include "harness/report/progress.h"
#include "harness/report/report.h"
#include "harness/sweep/pools.h"
#include "harness/sweep/separate_arms.h"

namespace ksweep::cli {
namespace {

std::size_t progress_columns() {
  if (!is_terminal(STDERR_FILENO)) return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

Header make_header(const PlannedRun& run, Pool& pool) {
  Header header{.plan = run.plan,
                .provenance = pool.provenance(),
                .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                .shard = run.shard,
                .sources = pool.take_sources()};
  Provenance own = own_provenance();
  if (const auto repository = Repository::of(run.plan.definition))
    own.merge(repository->provenance());
  header.provenance.insert(own.begin(), own.end());
  if (!run.plan.definition.environments.empty()) header.environments = pool.environments();
  for (auto& [name, facts] : header.environments) facts.insert(own.begin(), own.end());
  for (const auto& [environment, facts] : pool.environments()) {
    for (Source source : run.plan.definition.in(environment).sources) {
      source.env = environment;
      header.sources.push_back(source);
    }
  }
  require_separate_arms(run.plan.definition, header.sources);
  return header;
}

void tell_of_age(const Results& results) {
  Nanos latest{};
  std::set<std::string> failures;
  for (const auto& [index, record] : results.records) {
    latest = std::max(latest, record.ended);
    if (record.outcome != Outcome::ok && record.outcome != Outcome::skipped)
      failures.insert(to_text(record.outcome));
  }
  if (latest == Nanos{}) return;  // A shard may have no case.
  const std::string retry = join({failures.begin(), failures.end()}, ",");
  tell(
      fmt::format("Nothing to run: these results are from {:%F %R} UTC. --again times them anew{}.",
                  fmt::gmtime(static_cast<std::time_t>(latest / std::chrono::seconds{1})),
                  retry.empty() ? "" : ", and --retry " + retry + " only the failed ones"));
}

}  // namespace

fs::path directory_for(const RunOptions& options, const Plan& plan) {
  return options.output.empty() ? default_directory(plan, options.again) : fs::path{options.output};
}

OpenRun::OpenRun(PlannedRun& run, const fs::path& output, const RunOptions& options)
    : again_(options.again), directory_(output, run.shard) {
  if (options.output.empty()) tell("Results go to " + output.string());
  repair_versions(output);
  {
    const Descriptor steady = lock_version(output, /*alone=*/false);
    require_no_lone_tensors(directory_);
  }
  std::optional<std::string> anew = again_ ? "" : reason_to_start_anew(output, run.plan);
  if (!again_ && anew->empty()) anew.reset();
  keep_caller_of(output, run.plan.definition);
  pools_ = open_pools(run.plan, run.calls, run.jobs, output, std::move(run.started));
  const Header& header = header_.emplace(make_header(run, *pools_.at(0)));

  Descriptor lock = lock_version(output, anew.has_value());
  JournalContents stored = continue_run(directory_, header, *pools_[0], anew);
  open_journal(std::move(stored), std::move(lock), run.retry);
}

void OpenRun::open_journal(JournalContents stored, Descriptor version_lock,
                           const std::set<std::string>& retry) {
  Header& header = header_.value();
  journal_path_ = directory_.journal_for(header, stored);
  journal_.emplace(journal_path_, header);
  version_lock.close();
  if (header.plan.has_open_grid()) {
    // With the samples, which its timers return.
    run_ = read_journals(directory_.path(), Samples::keep);
    run_.results = Results{.header = header, .sources = std::move(results().sources)};
    run_.script.drop_if([&](const Record& record) {
      return is_due_again(record, header.plan.settings, run_.headers, retry);
    });
    return;
  }
  run_ = read_journals(directory_.path(), Samples::drop, std::move(stored));
  whole_.reset();
  if (run_.headers.size() == 1) {
    whole_ = std::exchange(results().header, header);
  } else {
    results() = results().restricted_to(header);
  }
  for (const Source& source : header.sources) results().sources.emplace(source, std::nullopt);
  if (drop_for_retiming(results(), run_.headers, retry)) whole_.reset();
}

void OpenRun::discard() {
  if (!run_.script.records().empty()) return;
  journal_.reset();
  std::error_code gone;
  fs::remove(journal_path_, gone);
}

void OpenRun::grow(Plan plan) {
  header_.value().plan = std::move(plan);
  Descriptor lock = lock_version(directory_.path(), /*alone=*/false);
  open_journal(read_headers(directory_.path()), std::move(lock), {});
}

void OpenRun::work(const Work& work) {
  const Header& header = header_.value();
  std::optional<Progress> progress;
  std::chrono::steady_clock::time_point start;
  const auto clear = [&] { write_all(STDERR_FILENO, progress ? progress->clear() : ""); };
  Observer observer{.record = [&](const Record& record, bool replaces) {
    journal_.value().append(record);
    has_recorded_ = true;
    if (!replaces && progress) {
      write_all(STDERR_FILENO, progress->advance(record, std::chrono::steady_clock::now() - start));
      if (has_listener()) send_event(progress->event(record));
    }
    check_interrupts();
  }};
  observer.begin = [&](const Pass& pass) {
    if (pass.finished == pass.cases && !pass.is_open) return;
    if (!std::exchange(has_begun_, true)) {
      tell(fmt::format("{}: {} {}{}{}", header.plan.scenario,
                       pass.is_open ? "a script" : counted(pass.cases, "case"),
                       describe_device(results().header.provenance),
                       pools_.size() > 1 ? fmt::format(", {} at a time", pools_.size()) : "",
                       pass.finished == 0 ? "" : ", resuming after " + with_commas(pass.finished)));
    }
    progress.emplace(pass, progress_columns());
    start = std::chrono::steady_clock::now();
  };
  observer.pause = clear;
  observer.warn = [&](const std::string& warning) {
    clear();
    tell("warning: " + warning);
  };

  try {
    work(map_each(pools_, &std::unique_ptr<Pool>::get), observer);
  } catch (const std::runtime_error& cause) {
    clear();
    tell_of_stop(cause);
    throw;
  }
  clear();
}

Results OpenRun::save() {
  pools_.clear();
  if (whole_) results().header = *whole_;
  if (!whole_) run_ = {};
  // From the journals, to which other shards may have added too.
  auto whole = read_journals(directory_.path(), Samples::drop, std::move(run_)).results;
  if (!whole) throw MachineError("the journal in {} has been deleted", directory_.path().string());
  replace_file(directory_.tensors(), to_pth(*whole));
  return *std::move(whole);
}

void OpenRun::tell_of_stop(const std::runtime_error& cause) {
  if (header_.value().plan.has_open_grid() && run_.script.records().empty()) {
    discard();
    return;
  }
  try {
    // Bad input would stop the same command again, and its own message says what to do.
    const std::string advice =
        dynamic_cast<const InputError*>(&cause) != nullptr
            ? ""
            : fmt::format("; the same command resumes{}", again_ ? ", without --again" : "");
    tell(
        fmt::format("{} with {}. Saved {}{}.",
                    dynamic_cast<const Interrupted*>(&cause) == nullptr ? "Stopped" : "Interrupted",
                    to_text(save().counts()), directory_.tensors().string(), advice));
  } catch (const std::runtime_error& error) {
    tell(fmt::format("warning: {}", error.what()));
  }
}

void OpenRun::finish(const std::function<void(const Results&)>& print_report) {
  const Results whole = save();
  if (const Shard& shard = header_.value().shard; shard.count == 1) {
    print_report(whole);
    tell("Saved " + directory_.tensors().string());
  } else {
    print(fmt::format("Shard {}/{} is finished. The run has {}.\n", shard.index, shard.count,
                      to_text(whole.counts())));
  }
  if (!has_recorded_) tell_of_age(whole);
}

}  // namespace ksweep::cli
