#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "harness/core/units.h"

namespace ksweep {

/// What a capture knows of a model beside its calls.
struct CaptureFacts {
  /// Those of PyTorch's settings that the model ran under and that are not the default, by the
  /// names that capture_facts.cpp lists.
  std::map<std::string, std::string> settings;
  /// How often the model did work that a replay does not repeat, by the kinds listed there.
  std::map<std::string, std::int64_t> unseen;

  /// What one call of the model took outside its operators, as in Python. Zero if it is not known.
  Nanos between{};

  [[nodiscard]] bool empty() const {
    return settings.empty() && unseen.empty() && between == Nanos{};
  }
};

/// The lines of an .ops file that hold them, each with its newline.
std::string to_lines(const CaptureFacts& facts);

/// Adds what such a line says, and returns false for any other line. Throws InputError.
bool read_line(CaptureFacts& facts, std::string_view line);

/// "3 Triton launches and 1 replay of a CUDA graph". Empty if the capture saw everything.
std::string describe_unseen(const CaptureFacts& facts);

}  // namespace ksweep
