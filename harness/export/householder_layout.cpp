#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/export/exports.h"
#include "harness/export/pth_writer.h"
#include "harness/report/report.h"

namespace ksweep {
namespace {

constexpr std::array<std::string_view, 3> size_axes{"b", "d", "r"};

struct Series {
  std::string impl;
  std::string dtype;
  std::vector<double> times;
  std::vector<double> errors;
};

[[noreturn]] void refuse(const std::string& reason) {
  throw InputError("the torch-householder layout {}; export without --layout", reason);
}

std::size_t exponent(std::string_view axis, const Value& value) {
  const auto* const size = std::get_if<std::int64_t>(&value);
  if (size == nullptr || !std::has_single_bit(static_cast<std::uint64_t>(*size))) {
    refuse(fmt::format("holds powers of two, but this run has {}={}", axis, to_text(value)));
  }
  return static_cast<std::size_t>(std::countr_zero(static_cast<std::uint64_t>(*size)));
}

std::vector<std::size_t> layout_shape(const Plan& plan) {
  if (plan.scenario != "householder") {
    refuse("is for the householder scenario, but this run is of " + plan.scenario);
  }
  for (const Dimension& axis : plan.grid.dimensions()) {
    const bool has_place =
        axis.name == "impl" || axis.name == "dtype" || contains(size_axes, axis.name);
    if (!has_place && axis.values.size() > 1) {
      refuse(fmt::format("has room for one {}, but this run has {}", axis.name,
                         abbreviate(axis.values)));
    }
  }
  std::vector<std::size_t> shape;
  for (const std::string_view name : size_axes) {
    const Dimension* const axis = plan.grid.find(name);
    if (axis == nullptr) refuse(fmt::format("needs an axis {}, which this run lacks", name));
    std::size_t& extent = shape.emplace_back();
    for (const Value& value : axis->values) extent = std::max(extent, exponent(name, value) + 1);
  }
  return shape;
}

double layout_time(const Record& record) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (record.outcome == Outcome::oom) return -infinity;
  if (record.outcome == Outcome::timeout) return infinity;
  return time_ns(record) / 1e6;
}

}  // namespace

std::string to_householder_pth(const Results& results) {
  const std::vector<std::size_t> shape = layout_shape(results.header.plan);
  const std::vector<double> blank(shape[0] * shape[1] * shape[2], not_a_number);
  std::array<Series, 4> all{{{"matrix_exp", "float32", blank, blank},
                             {"ksweep", "float32", blank, blank},
                             {"ksweep", "float64", blank, blank},
                             {"aten", "float32", blank, blank}}};
  bool any = false;
  for (const auto& [index, record] : results.records) {
    std::size_t cell = 0;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::string_view axis = size_axes.at(i);
      cell = (cell * shape[i]) + exponent(axis, *find_value(record.point, axis));
    }
    for (Series& series : all) {
      if (text_of(record.point, "impl") == series.impl &&
          text_of(record.point, "dtype") == series.dtype) {
        series.times[cell] = layout_time(record);
        if (std::isfinite(series.times[cell])) series.errors[cell] = record.error;
        any = true;
      }
    }
  }
  if (!any && !results.records.empty()) {
    refuse("holds ksweep, and aten and matrix_exp in float32, but this run has none of them");
  }

  PthWriter file;
  Json::array_t tensors;
  for (const Series& series : all) {
    tensors.push_back(file.tensor(ElementType::float32, shape, series.times));
    tensors.push_back(file.tensor(ElementType::float32, shape, series.errors));
  }
  Json tree{{"header", PthWriter::tuple(Json(shape))}, {"tensors", PthWriter::tuple(tensors)}};
  if (ran_on_gpu(results.header))
    tree["device_name"] = fact(results.header.provenance, "device_name");
  return std::move(file).finish(tree);
}

}  // namespace ksweep
