#include "harness/core/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "harness/core/descriptor.h"
#include "harness/core/errors.h"

namespace ksweep {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text) && errno != EPIPE) {
    throw MachineError("cannot write to standard output: " + last_error());
  }
}

void tell(std::string_view line) { write_all(STDERR_FILENO, fmt::format("{}\n", line)); }

bool is_terminal(int descriptor) { return ::isatty(descriptor) == 1 && variable("TERM") != "dumb"; }

}  // namespace ksweep
