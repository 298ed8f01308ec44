#include <unistd.h>

#include "harness/cli/commands.h"
#include "harness/core/errors.h"
#include "harness/core/json.h"
#include "harness/process/installation.h"
#include "harness/process/kept_process.h"

namespace ksweep::cli {

int plot(const PlotOptions& options) {
  Command command{own_python(), prefix() / "lib/ksweep/python/ksweep_plot.py", dump(options)};
  ::execv(command[0].c_str(), argument_vector(command).data());
  throw MachineError("cannot start " + command[0] + ": " + last_error() +
                     ". Build or install ksweep again");
}

}  // namespace ksweep::cli
