#include "harness/checking/scratch_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/checking/limits.h"

namespace ksweep {

ScratchFile::ScratchFile() {
  std::string name = limits::scratch_folder() + "/ksweep-XXXXXX";
  file_ = Descriptor{::mkostemp(name.data(), O_CLOEXEC)};
  if (file_) ::unlink(name.c_str());
}

std::string ScratchFile::path() const {
  return file_ ? fmt::format("/proc/{}/fd/{}", ::getpid(), file_.get()) : "";
}

std::int64_t ScratchFile::bytes() const {
  struct stat status{};
  return ::fstat(file_.get(), &status) == 0 ? status.st_size : 0;
}

}  // namespace ksweep
