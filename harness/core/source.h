#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// A file of code on which a run's results depend.
struct Source {
  enum class Kind : std::uint8_t {
    text,     ///< A Python module, or what a compiler read.
    library,  ///< A shared one.
    package,  ///< An installed one. Its file is the one that tells of its version.
    data,     ///< A small file that the user's code read for itself.
  };

  std::string env;   ///< Of --env, and
  std::string impl;  ///< of --impl, if the code is of that arm alone.
  std::string name;  ///< By which it is known again after a move.
  Kind kind = Kind::text;
  std::string path;
  std::string digest;
  std::string version;     ///< Of a package.
  bool generated = false;  ///< The scenario wrote it, and may do so differently for each case.

  auto operator<=>(const Source&) const = default;
};

constexpr std::array<std::string_view, 4> names_of(Source::Kind /*any*/) {
  return {"text", "library", "package", "data"};
}

}  // namespace ksweep
