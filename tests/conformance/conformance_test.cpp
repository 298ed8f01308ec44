// Work that is called from C++ and from Python must give what conformance.tsv says, and the same
// figures for accuracy and memory. Each side runs every row in one process, on $CONFORMANCE_DEVICE.
// A row is for the CPU alone where the simulated GPU has no right values for it, or where its
// outcome depends on the device's random numbers.

#include <gmock/gmock.h>

#include <cmath>

#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/loading/catalog.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {
namespace {

struct Row {
  std::string what, args, dtypes, passes, devices, outcome, checked, remark;
};

std::vector<Row> rows_for(const std::string& device) {
  std::vector<Row> rows;
  for (const std::string& line : split(read_file(CONFORMANCE "/conformance.tsv"), '\n')) {
    std::vector<std::string> c = split(line, '\t');
    c.resize(8);
    if (c[4] == "any" || c[4] == device)
      rows.push_back({c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]});
  }
  return rows;
}

/// A worker that calls from one language, with that language's version of the scenario `twin`.
class Side {
 public:
  Side(const std::string& twin, const Settings& settings)
      : spec_{.definition = {.what = twin}, .settings = settings},
        twin_(load_scenario(spec_)),
        worker_(launcher_of(worker_command(spec_.definition, "")),
                worker_options(spec_.definition, settings)) {}

  std::vector<Record> run(const Row& row) {
    Spec spec = spec_;
    ScenarioInfo scenario = twin_;
    spec.axes = {{"dtype", {row.dtypes}}, {"pass", {row.passes}}, {"mode", {row.args}}};
    if (row.what != "twin") {
      spec.definition = {.what = "aten::" + row.what, .args = row.args};
      scenario = load_scenario(spec);
      spec.axes.pop_back();
      if (std::ranges::count(scenario.axes, "n", &Axis::name) > 0)
        spec.axes.push_back({"n", {"16"}});
    }
    const Plan plan{scenario.name, spec.definition, make_grid(spec, scenario), spec.settings};
    std::vector<Record> records;
    records.reserve(plan.grid.size());
    for (std::size_t i = 0; i < plan.grid.size(); ++i) {
      records.push_back(run_cases({{&worker_, JobMaker{plan}.make(plan.grid.at(i))}}, plan.settings,
                                  {Method::events})
                            .at(0));
    }
    return records;
  }

 private:
  Spec spec_;
  ScenarioInfo twin_;
  Worker worker_;
};

void expect_row(const Row& row, const Record& record, const char* worker) {
  const std::string said = evidence_of(record) + join(remarks_of(record), ", ");
  const bool says_it =
      row.remark.empty() ? evidence_of(record).empty() : said.find(row.remark) != std::string::npos;
  EXPECT_TRUE(to_text(record.outcome) == row.outcome && to_text(record.checked) == row.checked &&
              says_it)
      << worker << " " << row.what << " " << to_text(record.point) << " is "
      << to_text(record.outcome) << ", checked " << record.checked << ": " << first_line(said, 200);
}

/// A case that was timed again on new values has none. That is decided by the clock: max_pool2d is
/// about twice as fast on repeated values on some CPUs.
bool should_have_peak(const Record& record) {
  return record.timing && !has_text(join(remarks_of(record), ", "), "got new input values");
}

TEST(Conformance, BothLanguagesGiveEveryRow) {
  const Settings settings{.device = std::string{variable("CONFORMANCE_DEVICE")},
                          .budget = std::chrono::milliseconds{1},
                          .samples = 1};
  Side cpp{prefix() / "tests/twin.so", settings};
  Side python{CONFORMANCE "/twin.py", settings};
  int rounded = 0;
  for (const Row& row : rows_for(settings.device)) {
    SCOPED_TRACE(row.what + "(" + row.args + ")");
    const std::vector<Record> ours = cpp.run(row);
    const std::vector<Record> theirs = python.run(row);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      expect_row(row, ours[i], "C++");
      expect_row(row, theirs[i], "Python");
      if (row.what != "twin" && should_have_peak(ours[i]) && should_have_peak(theirs[i])) {
        EXPECT_EQ(theirs[i].timing->peak_bytes, ours[i].timing->peak_bytes)
            << to_text(ours[i].point);
      }
      // Equal rounding errors mean equal inputs, output gradients and references.
      if (const double error = ours[i].error;
          row.what != "twin" && error > 1e-12 && std::isfinite(error)) {
        EXPECT_NEAR(theirs[i].error, error, 1e-3 * error) << to_text(ours[i].point);
        ++rounded;
      }
    }
  }
  EXPECT_GT(rounded, 150);
}

}  // namespace
}  // namespace ksweep
