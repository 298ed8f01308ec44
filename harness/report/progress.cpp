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

Progress::Progress(std::size_t total, OutcomeCounts counts, std::size_t finished,
                   std::size_t columns, std::string label, std::optional<Nanos> limit)
    : total_(total),
      counts_(counts),
      finished_(finished),
      columns_(columns),
      label_(std::move(label)),
      limit_(limit) {}

std::string Progress::clear() const { return columns_ > 0 ? "\r\x1b[K" : ""; }

std::string Progress::status() const {
  const double each = std::chrono::duration<double>(recent_.back() - recent_.front()).count() /
                      static_cast<double>(recent_.size() - 1);
  double left = each * static_cast<double>(total_ - finished_);
  if (limit_)
    left = std::clamp(std::chrono::duration<double>(*limit_ - recent_.back()).count(), 0.0, left);
  return fmt::format("{}{}/{}  ETA {}  {}", label_, with_commas(finished_), with_commas(total_),
                     clock_time(left), counts_.text());
}

std::string Progress::advance(const Record& record, Nanos now) {
  counts_.add(record.outcome);
  ++finished_;
  recent_.push_back(now);
  if (recent_.size() > std::max<std::size_t>(20, total_ / 10)) recent_.pop_front();

  std::string text;
  if (is_fault(record.outcome)) {
    text = fmt::format("{}{}: {}: {}\n", clear(), to_text(record.outcome), to_text(record.point),
                       first_line(record.evidence, 200));
  }
  if (columns_ == 0) {
    if (now - shown_ < 10s && finished_ < total_) return text;
    text += status() + "\n";
  } else {
    if (now - shown_ < 50ms && text.empty() && recent_.size() > 2) return text;
    constexpr std::size_t length = 20;
    const std::string bar(length * finished_ / total_, '#');
    // A line that wraps could not be redrawn.
    text += clear() + fmt::format("[{:.<{}}] {}", bar, length, status()).substr(0, columns_ - 1);
  }
  shown_ = now;
  return text;
}

}  // namespace ksweep
