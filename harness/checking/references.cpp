#include "harness/checking/references.h"

#include <algorithm>

#include "harness/checking/tolerance.h"
#include "harness/core/dtypes.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using limits::Way;
using End = limits::WholeRun::End;

constexpr const char* too_large = "does not fit in memory";
constexpr const char* too_slow = "would take too long";

double bytes_of(const Descriptions& tensors) {
  double bytes = 0;
  for (const Description& tensor : tensors) {
    if (!tensor.dtype.empty())
      bytes += element_count(tensor.sizes) * static_cast<double>(item_bytes(tensor.dtype));
  }
  return bytes;
}

bool is_sliced(const Way& way) { return way.in_slices; }

}  // namespace

References::References(Requests& requests, const Prepare& request, Descriptions inputs,
                       ReferenceOptions options)
    : requests_(&requests),
      request_(&request),
      tensors_(std::move(inputs)),
      options_(options),
      precisions_(limits::precisions_for(tensors_)),
      ways_{{"float64"}} {}

template <typename Asked>
Asked::Reply References::ask(const Asked& request, const Way& way) try {
  has_tried_slices_ = has_tried_slices_ || way.in_slices;
  return requests_->ask(request);
} catch (const RequestFailed& failed) {
  const bool is_wider = way.precision != own_precision() && !way.precision.empty();
  needs_last_resort_ = needs_last_resort_ || (failed.failure.fatal && (way.in_slices || is_wider));
  throw;
}

// A reference that was written for one size may write past a slice, and the crash can come later.
CheckRetry References::retry() const {
  const std::optional<Failure>& fatal = requests_->fatal();
  if (!fatal) return CheckRetry::none;
  if (is_fault(fatal->outcome)) return has_tried_slices_ ? CheckRetry::uncut : CheckRetry::none;
  return needs_last_resort_ ? CheckRetry::last_resort : CheckRetry::none;
}

RunReference References::completed(RunReference request, const Kept& like) const {
  const bool widens = !request.precision.empty();
  request.values = like.values.name;
  request.like = like.name;
  request.recomputes = request.recomputes || recomputes_;
  if (widens) request.precision = way().precision;
  if (way().in_slices && (widens || whole_run_.end != End::answered))
    request.slices = slices_.usual;
  // Where nothing is widened, an operator's reference is at least not the very computation.
  request.rearrange = widens && request_->call && !way().in_slices &&
                      (way().precision == own_precision() || tolerance::epsilon(tensors_) == 0);
  return request;
}

Kept References::run(const Kept& like, const RunReference& request) {
  while (true) {
    const RunReference sent = completed(request, like);
    try {
      return {sent.name, like.values, ask(sent, {sent.precision, sent.slices > 1})};
    } catch (const RequestFailed& failed) {
      if (!failed.lacked_memory() || sent.slices == 1 || slices_.usual >= slices_.most) throw;
      slices_.usual = std::min(4 * slices_.usual, slices_.most);
    }
  }
}

std::optional<Kept> References::run_whole(const Kept& like) {
  if (whole_run_.end == End::lacked_memory || whole_run_.end == End::raised) return std::nullopt;
  const RunReference request{.name = "whole",
                             .values = like.values.name,
                             .like = like.name,
                             .precision = own_precision(),
                             .recomputes = recomputes_};
  try {
    Kept whole{request.name, like.values, requests_->ask(request)};
    whole_run_ = {End::answered, whole.answer.elapsed_ns};
    return whole;
  } catch (const Raised&) {
    whole_run_.end = End::raised;
  } catch (const RequestFailed& failed) {
    if (!failed.lacked_memory()) throw;
    whole_run_.end = End::lacked_memory;
    shortage_ = failed.failure;
  }
  return std::nullopt;
}

void References::plan(const Kept& like) {
  // Where the inputs are all integers, only the answer shows the precision of the weights.
  const Descriptions results = filter(like.answer.parts, [](const Description& part) {
    return part.role != Description::Role::input && part.role != Description::Role::buffer;
  });
  const double bytes = bytes_of(tensors_) + bytes_of(results);
  if (tolerance::epsilon(tensors_) == 0) append(tensors_, results);
  precisions_ = limits::precisions_for(tensors_);
  if (options_.retry == CheckRetry::last_resort) {
    ways_ = {{own_precision()}};
    why_narrow_ = "ran out of time or memory";
    return;
  }
  // A reference often takes several times as long as a kernel.
  const double wide_ns =
      limits::widened_ns(4 * options_.call_ns, "float64", precisions_, options_.slowdowns);
  if (bytes >= 2 * static_cast<double>(request_->shelving.least_bytes) ||
      wide_ns > static_cast<double>(options_.patience.count()))
    whole_ = run_whole(like);
  ways_ = limits::ways_for(precisions_, whole_run_, options_.slowdowns, options_.patience);
  if (options_.retry == CheckRetry::uncut) give_up(is_sliced);
  if (!contains(ways_, Way{"float64"}))
    why_narrow_ = whole_run_.end == End::lacked_memory ? too_large : too_slow;
}

void References::give_up(const std::function<bool(const Way&)>& is_hopeless, const char* why) {
  if (why_narrow_.empty()) why_narrow_ = why;
  const std::vector<Way> left = filter(ways_, std::not_fn(is_hopeless));
  // The last way ends only for lack of memory, or because the reference cannot be cut.
  if (left.empty()) throw RequestFailed{shortage_.value()};
  ways_ = left;
}

bool References::find_slices(const Kept& like) {
  const RunReference request{
      .values = like.values.name, .precision = way().precision, .recomputes = recomputes_};
  if (slices_.most == 1) slices_ = ask(FindSlices{request}, way());
  if (slices_.most > 1) return true;
  // If it ran on no slice, it may only have refused this precision.
  const Way tried = way();
  give_up([&](const Way& one) { return slices_.raised ? one == tried : one.in_slices; });
  return false;
}

// FindSlices has tried only a few. A reference may treat the others by their place.
bool References::are_independent(const Kept& like, const Kept& sliced, const AreClose& are_close) {
  std::optional<Kept> whole = std::exchange(whole_, std::nullopt);
  if (!whole) whole = run_whole(like);
  if (!whole) return true;
  bool holds = are_close(*whole, sliced);
  if (!holds) {  // The whole run may just be imprecise, and then so are its own slices.
    const RunReference request{.name = "own slices",
                               .values = like.values.name,
                               .like = like.name,
                               .precision = own_precision(),
                               .slices = slices_.usual,
                               .recomputes = recomputes_};
    holds = are_close(*whole, {request.name, like.values, ask(request, way())});
  }
  requests_->ask(Forget{{"whole", "own slices"}});
  return holds;
}

std::optional<Kept> References::try_way(const Kept& like, const AreClose& are_close) {
  const Way tried = way();
  if (tried.in_slices && !find_slices(like)) return std::nullopt;
  const bool may_give_up = tried.precision != own_precision() && !tried.precision.empty();
  Kept kept = run(like, {.name = "expected " + like.values.name,
                         // Later answers are compared with the first, so they keep its way.
                         .limit = may_give_up && use_.slices == 0 ? options_.patience : Nanos{}});
  if (kept.answer.is_too_slow) {
    give_up([&](const Way& one) { return one.precision == tried.precision; }, too_slow);
  } else if (tried.in_slices && !are_independent(like, kept, are_close)) {
    give_up(is_sliced);
  } else {
    return kept;
  }
  return std::nullopt;
}

void References::after_raising(const Raised& failed) {
  const Way tried = way();
  if (tried.in_slices) return give_up(is_sliced);
  if (failed.failure.outcome == Outcome::skipped) throw Raised{{failed.failure}};
  if (request_->call)
    throw Raised{
        {{Outcome::skipped, "the reference failed: " + first_line(failed.failure.evidence, 200)}}};
  if (use_.slices > 0 || tried.precision.empty()) throw Raised{{failed.failure}};
  // A reference that holds float32 weights of its own cannot take wider inputs, at any size.
  ways_ = {{"", false}};
  if (options_.retry <= CheckRetry::alone) ways_.push_back({"", true});
  why_narrow_.clear();
}

Kept References::expected(const Kept& like, const AreClose& are_close) {
  if (use_.slices == 0) plan(like);
  while (true) {
    const std::vector<Way> before = ways_;
    try {
      if (const std::optional<Kept> kept = try_way(like, are_close)) {
        if (std::exchange(whole_, std::nullopt)) requests_->ask(Forget{{"whole"}});
        note_use();
        return *kept;
      }
    } catch (const Raised& failed) {
      after_raising(failed);
    } catch (const RequestFailed& failed) {
      if (!failed.lacked_memory()) throw;
      shortage_ = failed.failure;
      give_up([&](const Way& one) { return one == before[0]; },
              before[0].precision == "float64" ? too_large : "");
    }
  }
}

void References::note_use() {
  const std::string& precision = way().precision;
  const auto epsilon_of = [](const Description& tensor) {
    return tolerance::epsilon(tensor.dtype);
  };
  const double epsilon =
      precision.empty() ? tolerance::epsilon(tensors_) : tolerance::epsilon(precision);
  const bool was_unconfirmed = use_.slices == 0 || use_.is_unconfirmed;
  use_ = {.slices = way().in_slices ? slices_.usual : 1,
          .is_unconfirmed = way().in_slices && was_unconfirmed && whole_run_.end != End::answered};
  if (tolerance::epsilon(tensors_) == 0) return;
  use_.dtype = precision.empty() ? std::ranges::max(tensors_, {}, epsilon_of).dtype : precision;
  if (precision == "float64" || why_narrow_.empty()) return;
  use_.why_narrow = why_narrow_;
  use_.narrow_epsilon = epsilon;
}

bool References::distrusts(const Kept& like, const Kept& expected) {
  if (!expected.answer.was_stored) return false;
  const Kept again = run(like, {.name = "recomputed", .recomputes = true});
  recomputes_ = !requests_->ask(AreEqual{again.name, expected.name}).equal;
  requests_->ask(Forget{{again.name}});
  return recomputes_;
}

}  // namespace ksweep
