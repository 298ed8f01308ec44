#include "harness/cli/commands.h"
#include "harness/cli/console.h"

namespace ksweep::cli {

int show(const std::string& directory) {
  print(report_of(load_run(directory), directory));
  return 0;
}

}  // namespace ksweep::cli
