#include "harness/core/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ksweep {

void Descriptor::close() noexcept {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace ksweep
