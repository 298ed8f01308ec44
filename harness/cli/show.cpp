#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/report/report.h"

namespace ksweep::cli {

int show(const std::string& directory) {
  print(make_report(load_run(directory)));
  return 0;
}

}  // namespace ksweep::cli
