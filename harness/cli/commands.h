#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

/// Each command returns the exit status, or throws for status 2.
namespace ksweep::cli {

struct RunOptions {
  std::string what;
  std::string output;
  std::vector<std::string> axes;
  std::map<std::string, std::string> settings;  ///< Those given, by SettingKey name.
  std::vector<std::string> counter;
  std::string args;
  std::string setup;
  std::vector<std::string> statements;
  std::string script;
  std::vector<std::string> script_arguments;
  std::vector<std::string> timers;
  std::vector<std::string> references;
  std::optional<std::string> fuzz;
  std::string cases;
  std::vector<std::string> environments;
  std::vector<std::string> impls;
  std::vector<std::string> swaps;
  std::optional<std::string> against;
  std::optional<std::string> over;  ///< With the next three, for tuning.
  std::string refine;
  std::string resolution;
  std::string search_time;
  std::string retry;
  std::string jobs = "1";
  std::string shard = "0/1";
  bool again = false;
  bool dry_run = false;
};

struct SubmitOptions {
  RunOptions run;
  std::vector<std::string> run_arguments;  ///< The same, as words.
  std::string shards;
  std::vector<std::string> sbatch;
};

struct ExportOptions {
  std::string directory;
  std::string output;
  std::string layout = "ksweep";
};

struct CompareOptions {
  std::vector<std::string> directories;
  std::string axis;
  std::string rows;
  std::string columns;
  std::optional<std::string> effect;
  std::optional<std::string> fail_slower;
  std::vector<std::string> outputs;
  bool all = false;
  bool force = false;
  bool speedup = false;
};

/// By the names of the Python package's Request.
using PlotOptions = std::map<std::string, std::string>;

struct ReplayOptions {
  std::string directory;
  std::string selection;
  std::string device;  ///< Empty for the run's.
  bool once = false;
};

struct ProfileOptions {
  std::string directory;
  std::string selection;
  std::string device;
  std::string tool = "trace";
  std::string output;
  bool dry_run = false;
};

int list(const std::string& what);
int run(const RunOptions& options);
int capture(const RunOptions& options);
int tune(const RunOptions& options);
int submit(const SubmitOptions& options);
int show(const std::string& directory);
int export_run(const ExportOptions& options);
int compare_runs(const CompareOptions& options);
int plot(const PlotOptions& options);
int replay(const ReplayOptions& options);
int profile(const ProfileOptions& options);
int doctor(const std::string& device);

}  // namespace ksweep::cli
