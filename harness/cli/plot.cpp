
#include "harness/cli/commands.h"
#include "harness/core/json.h"
#include "harness/process/installation.h"
#include "harness/process/kept_process.h"

namespace ksweep::cli {

int plot(const PlotOptions& options) {
  become({own_python(), prefix() / "lib/ksweep/python/ksweep_plot.py", dump(options)});
}

}  // namespace ksweep::cli
