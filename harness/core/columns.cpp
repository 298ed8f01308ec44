#include "harness/core/columns.h"

namespace ksweep {
namespace {

using enum Column::Type;
using Read = std::function<Json(const Record&)>;

/// `absent` stands for it in a case without a valid time.
template <typename Getter>
Read of_timing(Getter get, const Json& absent = {}) {
  return [get, absent](const Record& record) {
    const Measurement* const timing = valid_timing(record);
    return timing == nullptr ? absent : Json(std::invoke(get, *timing));
  };
}

template <typename T>
Column figure_column(const std::string& name, T Measurement::* figure) {
  if constexpr (std::is_same_v<T, bool>) {
    return {name, flag, of_timing(figure, false)};
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return {name, count, of_timing(figure, 0)};
  } else if constexpr (std::is_same_v<T, double>) {
    const double unit = name.ends_with("_ms") ? 1e6 : 1;
    return {name, real, of_timing([=](const Measurement& own) { return own.*figure / unit; })};
  } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
    return {name, real,
            of_timing([=](const Measurement& own) { return std::optional<double>{own.*figure}; })};
  } else {
    return {name, label, of_timing(figure)};
  }
}

Read unless_empty(std::string Record::* text) {
  return [=](const Record& record) { return (record.*text).empty() ? Json() : Json(record.*text); };
}

Read rate(std::optional<double> Record::* amount) {
  return [=](const Record& record) { return per_second(record.*amount, record); };
}

Read share(std::optional<double> Record::* amount, std::optional<double> Record::* peak) {
  return [=](const Record& record) {
    return per_second(record.*amount, record) / (record.*peak).value_or(not_a_number);
  };
}

std::vector<double> samples_ms(const Measurement& timing) {
  std::vector<double> times = timing.samples_ns;
  for (double& time : times) time /= 1e6;
  return times;
}

std::vector<Column> declare_columns() {
  std::vector<Column> columns{{"outcome", outcome, &Record::outcome}};
#define KSWEEP_COLUMN(type, member, initial, rule, column) \
  columns.push_back(figure_column(column, &Measurement::member));
  KSWEEP_FIGURES(KSWEEP_COLUMN)
#undef KSWEEP_COLUMN
  std::erase_if(columns, [](const Column& column) { return column.name.empty(); });

  const auto add_after = [&columns](const char* name, std::initializer_list<Column> more) {
    columns.insert(std::ranges::find(columns, name, &Column::name) + 1, more);
  };
  const auto throttled = [](const Measurement& timing) { return timing.throttled_samples.size(); };
  add_after("time_ms", {{"error", real, &Record::error}});
  add_after("peak_bytes",
            {{"flops_per_s", real, rate(&Record::flops)},
             {"bytes_per_s", real, rate(&Record::bytes)},
             {"flops_share", real, share(&Record::flops, &Record::peak_flops_per_s)},
             {"bytes_share", real, share(&Record::bytes, &Record::peak_bytes_per_s)}});
  add_after("memory_clock_mhz", {{"throttled", count, of_timing(throttled, 0)}});
  add_after("settled",
            {{"checked", flag, &Record::checked},
             {"compared_calls", count, &Record::compared_calls},
             {"reference_slices", count, &Record::reference_slices},
             {"inferred", flag, [](const Record& own) { return own.inferred_from.has_value(); }}});
  add_after("method", {{"ran_on", label, unless_empty(&Record::device)},
                       {"reference_dtype", label, unless_empty(&Record::reference_dtype)}});
  append(columns, {{"doubts", label, [](const Record& own) { return join(doubts_of(own), ","); }},
                   {"remarks", note, remarks_of},
                   {"inferred_from", note, &Record::inferred_from},
                   {"stage", note, &Record::stage},
                   {"evidence", note, evidence_of},
                   {"differentiated", note,
                    [](const Record& own) { return join(own.differentiated, ", "); }},
                   {"findings", list, findings_of},
                   {"check_steps", list, &Record::check_steps},
                   {"samples_ms", list, of_timing(samples_ms, Json::array())}});
  return columns;
}

}  // namespace

const std::vector<Column>& result_columns() {
  static const std::vector<Column> columns = declare_columns();
  return columns;
}

Column number_column(const std::string& name, std::map<std::string, double> Record::* numbers) {
  return {name, real,
          [=](const Record& record) { return value_or(record.*numbers, name, not_a_number); }};
}

}  // namespace ksweep
