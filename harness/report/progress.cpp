#include "harness/report/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace std::chrono_literals;

std::string clock_time(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

std::string Progress::clear() const { return columns_ > 0 ? "\r\x1b[K" : ""; }

double Progress::seconds_left() const {
  const double each = std::chrono::duration<double>(recent_.back() - recent_.front()).count() /
                      static_cast<double>(recent_.size() - 1);
  double left = each * static_cast<double>(pass_.cases - pass_.finished);
  if (pass_.limit)
    left =
        std::clamp(std::chrono::duration<double>(*pass_.limit - recent_.back()).count(), 0.0, left);
  return left;
}

std::string Progress::status() const {
  if (pass_.is_open) {
    return fmt::format("{}{}{} so far  {}", pass_.title, pass_.title.empty() ? "" : "  ",
                       counted(pass_.finished, "case"), to_text(pass_.counts));
  }
  return fmt::format("{}{}{}/{}  ETA {}  {}", pass_.title, pass_.title.empty() ? "" : "  ",
                     with_commas(pass_.finished), with_commas(pass_.cases),
                     clock_time(seconds_left()), to_text(pass_.counts));
}

Json Progress::event(const Record& record) const {
  return {{"event", "progress"},
          {"stage", pass_.title},
          {"finished", pass_.finished},
          {"cases", pass_.is_open ? Json() : Json(pass_.cases)},
          {"seconds_left", pass_.is_open ? Json() : Json(seconds_left())},
          {"case", record.point},
          {"outcome", record.outcome},
          {"time_ms", time_ns(record) / 1e6},
          {"findings", findings_of(record)}};
}

std::string Progress::advance(const Record& record, Nanos now) {
  if (record.turn() != pass_.turn) return "";
  ++pass_.counts[record.outcome];
  ++pass_.finished;
  recent_.push_back(now);
  if (recent_.size() > std::max<std::size_t>(20, pass_.cases / 10)) recent_.pop_front();

  std::string text;
  if (is_fault(record.outcome)) {
    text = fmt::format("{}{}: {}: {}\n", clear(), to_text(record.outcome), to_text(record.point),
                       first_line(record.evidence, 200));
  }
  if (columns_ == 0) {
    if (now - shown_ < 10s && (pass_.is_open || pass_.finished < pass_.cases)) return text;
    text += status() + "\n";
  } else {
    if (now - shown_ < 50ms && text.empty() && recent_.size() > 2) return text;
    constexpr std::size_t length = 20;
    const std::string bar =
        pass_.is_open
            ? ""
            : fmt::format("[{:.<{}}] ", std::string(length * pass_.finished / pass_.cases, '#'),
                          length);
    // A line that wraps could not be redrawn.
    text += clear() + (bar + status()).substr(0, columns_ - 1);
  }
  shown_ = now;
  return text;
}

}  // namespace ksweep
