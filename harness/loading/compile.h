#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "harness/core/errors.h"
#include "harness/core/source.h"

namespace ksweep {

/// The compiler refused a file.
class CompileError : public InputError {
 public:
  CompileError(const std::string& message, std::string output)
      : InputError(message), output_(std::make_shared<const std::string>(std::move(output))) {}
  /// The end of what it printed.
  [[nodiscard]] const std::string& output() const { return *output_; }

 private:
  std::shared_ptr<const std::string> output_;
};

struct Compiled {
  std::filesystem::path library;
  std::vector<Source> sources;  ///< The user's file and headers.
};

/// The plugin for a .cpp or .cu file, compiled unless the cache has one from the same sources,
/// headers and flags. The compiler's output goes to stderr as it is.
Compiled compile_plugin(const std::filesystem::path& source);

/// The same for a library that registers one of the file's functions as ksweep_impl::call.
Compiled compile_impl(const std::filesystem::path& source, const std::string& function);

}  // namespace ksweep
