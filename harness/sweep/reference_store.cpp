#include "harness/sweep/reference_store.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/checking/limits.h"

namespace ksweep {

ReferenceStore::ReferenceStore() {
  std::string name = limits::scratch_folder() + "/ksweep-references-XXXXXX";
  file_ = Descriptor{::mkostemp(name.data(), O_CLOEXEC)};
  if (file_) ::unlink(name.c_str());
}

std::string ReferenceStore::path() const {
  return file_ ? fmt::format("/proc/{}/fd/{}", ::getpid(), file_.get()) : "";
}

}  // namespace ksweep
