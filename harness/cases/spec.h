#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/fuzzer.h"
#include "harness/cases/settings.h"
#include "harness/cases/values.h"
#include "harness/core/definition.h"

namespace ksweep {

/// A sweep as the user asked for it.
struct Spec {
  Definition definition;
  std::string description;
  std::vector<AxisText> axes;
  /// A case is skipped if it matches every axis of any entry.
  std::vector<std::vector<AxisText>> exclusions;
  Settings settings{.replicates = 0};
  std::optional<std::int64_t> draws;
  Fuzzer fuzzer;
  std::string case_file;
  Draws recorded;  ///< The cases of a recording, once it has been read.
};

/// `name` is what errors call the file.
Spec parse_spec(std::string_view toml, const std::string& name);
/// Paths in the spec are relative to its own.
Spec read_spec(const std::filesystem::path& path);

/// Applies `-a NAME=VALUES` flags. They replace the spec's values for those axes.
void apply_axis_flags(Spec& spec, const std::vector<std::string>& flags);

std::int64_t parse_draw_count(std::string_view what, std::string_view text);

}  // namespace ksweep
