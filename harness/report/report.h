#pragma once

#include "harness/journal/results.h"
#include "harness/report/table.h"

namespace ksweep {

/// A row for each case that has a record. Axes with one value go in the heading.
/// An `earlier` version of the run adds the change from it.
Table make_report(const Results& results, const Results* earlier = nullptr);

/// Adds the columns `before` and `change` to a run's table, or says why they would mislead.
void add_changes(Table& table, const std::vector<std::size_t>& cases, const Results& results,
                 const Results& earlier);

/// The significant digits of a median that its spread and its number of samples justify.
int justified_digits(const Measurement& timing);

/// A case's time with those digits, or else its outcome.
std::string time_or_outcome(const Record& record);
/// "23x", "1.5x", "0.43x".
std::string factor_text(double factor);
/// "PyTorch 2.11.0", or that of each environment.
std::string describe_torch(const Header& header);
/// "matmul on NAME (cuda:0), PyTorch 2.11.0".
std::string describe_run(const Header& header);
/// " against main (0123456789ab)". Empty without --against.
std::string describe_revision(const Header& header);

/// Its text, with a capital and a full stop.
std::string sentence(const Finding& finding);

/// "on NAME (cuda:0)", or "on the CPU (NAME)".
std::string describe_device(const Provenance& provenance);
bool ran_on_gpu(const Header& header);
/// "TF32 in cuDNN only": PyTorch's switches, but for those that are axes of the run.
std::string describe_switches(const Header& header);
/// ", warm caches, TF32 in cuDNN only", to end a heading with. Empty for the CPU's defaults.
std::string describe_conditions(const Header& header);
/// How the switches of two runs differ, as a clause. Empty if they do not.
std::string difference_of_switches(const Header& before, const Header& after);

}  // namespace ksweep
