#include "harness/recordings/profiler_trace.h"

#include <cmath>
#include <deque>
#include <istream>
#include <unordered_map>

#include "harness/core/dtypes.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/recordings/kernel_times.h"
#include "harness/recordings/traced_call.h"

namespace ksweep {
namespace {

constexpr std::size_t most_events = 10'000'000;
constexpr std::size_t most_signature_bytes = std::size_t{96} << 20U;
constexpr std::size_t longest_value = std::size_t{16} << 20U;
constexpr std::size_t most_values_in_event = 100'000;
constexpr std::size_t deepest = 64;

/// Not autograd's nodes and other ranges around operators. Nor those whose arguments a trace lacks,
/// for which it has the operators that they call.
bool is_operator(const std::string& name) {
  constexpr std::array passed_over{"aten::einsum", "aten::pad", "aten::_convolution_mode",
                                   "aten::to"};
  if (name.starts_with("autograd::") || name.starts_with("torch::")) return false;
  return (has_text(name, "::") || name.starts_with("triton_")) && !contains(name, ' ') &&
         !contains(passed_over, name);
}

/// What is read of one event.
struct Event {
  std::string name;
  std::string category;
  std::string thread;
  long double start_us = 0;  ///< A double would round today's times by more than a call lasts.
  long double duration_us = 0;
  std::int64_t correlation = -1;
  TracedInputs inputs;
};

/// Every operator's event, as a time span and the number of its distinct name and inputs.
class Timeline {
 public:
  void add(const Event& event) {
    add_gpu_work(event);
    if ((event.category != "cpu_op" && event.category != "Operator") || !is_operator(event.name))
      return;
    const TracedInputs& inputs = event.inputs;
    // padding="same" is text, so this calls _convolution_mode.
    if (event.name.starts_with("aten::conv") && inputs.types.is_array() &&
        inputs.types.size() == 7 && inputs.types[4] == Json(""))
      return;
    if (spans_.size() == most_events) {
      throw InputError("its operators pass the limit of {}; profile fewer steps",
                       counted(most_events, "event"));
    }
    has_shapes_ = has_shapes_ || !inputs.dims.is_null();
    const std::int64_t start = to_ns(event.start_us);
    spans_.push_back({start, start + to_ns(event.duration_us), number_of(threads_, event.thread),
                      number_of(signatures_, signature_of(event)),
                      static_cast<std::uint32_t>(spans_.size())});
  }

  CallList outermost_calls() && {
    if (spans_.empty())
      throw InputError(
          "it has no operator; profile with ProfilerActivity.CPU among the activities");
    if (!has_shapes_) throw InputError("it has no shapes; profile with record_shapes=True");
    // Where two have the same times, the outer has usually been met first.
    std::ranges::sort(spans_, {}, [](const Span& span) {
      return std::tuple{span.thread, span.start_ns, -span.end_ns, span.order};
    });
    std::vector<const std::string*> texts(signatures_.size());
    for (const auto& [text, number] : signatures_) texts[number] = &text;
    kernels_.match();
    const std::vector<Count> counts = count_outermost(texts);
    spans_ = {};
    CallList list;
    list.kernel_ns = kernels_.total_ns();
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i].calls == 0) continue;
      const Json parts = Json::parse(*texts[i]);
      ListedCall call = to_listed(first_line(parts[0].get<std::string>(), 200),
                                  {parts[2], parts[3], parts[4], parts[5]}, parts[1]);
      call.calls = counts[i].calls;
      call.kernel_ns = counts[i].kernel_ns;
      list.add(call);
    }
    return list;
  }

 private:
  using Numbers = std::unordered_map<std::string, std::uint32_t>;

  struct Span {
    std::int64_t start_ns;
    std::int64_t end_ns;
    std::uint32_t thread;
    std::uint32_t signature;
    std::uint32_t order;
  };

  struct Count {
    std::int64_t calls = 0;
    double kernel_ns = 0;
  };

  /// Older versions of the profiler have the capitalised categories.
  void add_gpu_work(const Event& event) {
    if (contains(std::array{"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"},
                 event.category)) {
      kernels_.add_kernel(event.correlation,
                          static_cast<double>(std::max<std::int64_t>(0, to_ns(event.duration_us))));
    } else if (event.correlation >= 0 &&
               contains(std::array{"cuda_runtime", "cuda_driver", "Runtime"}, event.category)) {
      kernels_.add_launch(event.correlation, number_of(threads_, event.thread),
                          to_ns(event.start_us));
    }
    if (kernels_.events() > most_events)
      throw InputError("its kernels and launches pass the limit of {}; profile fewer steps",
                       counted(most_events, "event"));
  }

  /// Autocast calls the same operator again, on casts of its tensors. Those are then the work.
  static bool is_recast(const std::string& outer, const std::string& inner) {
    const std::string_view name{outer.data(), outer.find(',') + 1};
    if (outer == inner || !inner.starts_with(name)) return false;
    const Json before = Json::parse(outer);
    const Json after = Json::parse(inner);
    const auto are_alike = [](const Json& one, const Json& other) {
      const auto is_real = [](const Json& type) {
        return type.is_string() && is_floating(plain_dtype(type.get<std::string>()));
      };
      return one == other || (is_real(one) && is_real(other));
    };
    return before[3] == after[3] && before[2] != after[2] &&
           std::ranges::equal(before[2], after[2], are_alike);
  }

  [[nodiscard]] std::vector<Count> count_outermost(
      const std::vector<const std::string*>& texts) const {
    std::vector<Count> counts(texts.size());
    std::map<std::pair<std::uint32_t, std::uint32_t>, bool> recasts;
    for (auto outer = spans_.begin(); outer != spans_.end();) {
      const auto end = std::find_if(outer + 1, spans_.end(), [&](const Span& span) {
        return span.thread != outer->thread ||
               (span.start_ns >= outer->end_ns && span.end_ns > outer->end_ns);
      });
      const bool casts = std::any_of(
          outer + 1, outer + std::min<std::ptrdiff_t>(end - outer, 64), [&](const Span& inner) {
            if (recasts.size() > max_axis_values) recasts.clear();
            const auto [known, is_new] = recasts.try_emplace({outer->signature, inner.signature});
            if (is_new)
              known->second = is_recast(*texts[outer->signature], *texts[inner.signature]);
            return known->second;
          });
      if (!casts) {
        ++counts[outer->signature].calls;
        counts[outer->signature].kernel_ns +=
            kernels_.launched_ns(outer->thread, outer->start_ns, outer->end_ns);
      }
      outer = casts ? outer + 1 : end;
    }
    return counts;
  }

  static std::int64_t to_ns(long double microseconds) {
    return std::llround(std::clamp(microseconds * 1000, -4e18L, 4e18L));
  }

  std::uint32_t number_of(Numbers& numbers, std::string text) {
    const auto [entry, is_new] = numbers.try_emplace(std::move(text), numbers.size());
    bytes_ += is_new ? entry->first.capacity() + 64 : 0;
    if (bytes_ <= most_signature_bytes) return entry->second;
    throw InputError("its distinct calls pass the limit of {} of text; profile fewer steps",
                     format_bytes(most_signature_bytes));
  }

  std::string signature_of(const Event& event) {
    const TracedInputs& inputs = event.inputs;
    bool has_list = false;
    for (const Json& type : inputs.types) has_list = has_list || type == "TensorList";
    if (inputs.types.is_array() && !inputs.types.empty() && inputs.types[0].is_string() &&
        !inputs.dims.empty() && !inputs.dims.front().empty()) {
      if (const std::string dtype = plain_dtype(inputs.types[0].get<std::string>());
          is_floating(dtype))
        latest_dtype_ = dtype;
    }
    return fmt::format(R"([{},"{}",{},{},{},{}])", dump(event.name),
                       has_list && contains(dtype_names, latest_dtype_) ? latest_dtype_ : "float32",
                       dump(inputs.types), dump(inputs.dims), dump(inputs.strides),
                       dump(inputs.values));
  }

  std::deque<Span> spans_;
  KernelTimes kernels_;
  Numbers threads_;
  Numbers signatures_;
  std::size_t bytes_ = 0;
  bool has_shapes_ = false;
  std::string latest_dtype_;
};

/// Takes the events out of the stream of a JSON parser.
class EventReader : public Json::json_sax_t {
 public:
  Timeline timeline;
  bool has_events = false;
  std::size_t tokens = 0;  ///< Those after which the parser empties its buffer.

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(std::int64_t value) override { return put_number(value, value); }
  bool number_unsigned(std::uint64_t value) override { return put_number(value, value); }
  bool number_float(double value, const std::string& text) override {
    return put_number(value, is_member() ? std::strtold(text.c_str(), nullptr) : 0);
  }
  bool binary(binary_t& /*value*/) override { return false; }

  bool string(std::string& text) override {
    ++tokens;
    if (!is_member()) return lists_.empty() || put(text);
    if (key_ == "name") event_.name = text;
    if (key_ == "cat") event_.category = text;
    if (key_ == "pid" || key_ == "tid") event_.thread += text + " ";
    return true;
  }

  bool key(std::string& text) override {
    ++tokens;
    key_ = text;
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return descend(); }

  bool end_object() override {
    if (is_member()) {
      timeline.add(std::exchange(event_, {}));
      values_in_event_ = 0;
    }
    --depth_;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ == 0 || (depth_ == 1 && events_depth_ == 0 && key_ == "traceEvents")) {
      events_depth_ = depth_ + 1;
      has_events = true;
    } else if (!lists_.empty()) {
      put(Json::array());
      lists_.push_back(&lists_.back()->back());
    } else if (Json* const list = input_list(); list != nullptr) {
      lists_.push_back(&(*list = Json::array()));
    }
    return descend();
  }

  bool end_array() override {
    if (!lists_.empty()) lists_.pop_back();
    if (depth_-- == events_depth_) events_depth_ = 0;
    return true;
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/,
                   const Json::exception& error) override {
    if (std::string_view{error.what()}.find("end of input") != std::string_view::npos && depth_ > 0)
      throw InputError(cut_short);
    throw InputError("it is not valid JSON at byte {}; export the trace again", with_commas(byte));
  }

 private:
  /// Whether a value would be one of an event's own.
  [[nodiscard]] bool is_member() const { return events_depth_ > 0 && depth_ == events_depth_ + 1; }

  bool descend() {
    if (++depth_ > deepest) throw InputError("its JSON is nested past the limit of {}", deepest);
    return true;
  }

  Json* input_list() {
    if (events_depth_ == 0 || depth_ != events_depth_ + 2) return nullptr;
    TracedInputs& inputs = event_.inputs;
    if (key_ == "Input type") return &inputs.types;
    if (key_ == "Input Dims" || key_ == "Input dims") return &inputs.dims;
    if (key_ == "Input Strides") return &inputs.strides;
    return key_ == "Concrete Inputs" ? &inputs.values : nullptr;
  }

  bool put(Json value) {
    if (lists_.empty()) return true;
    if (++values_in_event_ > most_values_in_event)
      throw InputError("an event's inputs pass the limit of {}",
                       counted(most_values_in_event, "value"));
    lists_.back()->push_back(std::move(value));
    return true;
  }

  bool put_number(Json value, long double exact) {
    ++tokens;
    if (events_depth_ > 0 && depth_ == events_depth_ + 2 && key_ == "correlation" &&
        value.is_number_integer())
      event_.correlation = value.get<std::int64_t>();
    if (!is_member()) return put(std::move(value));
    if (key_ == "ts") event_.start_us = exact;
    if (key_ == "dur") event_.duration_us = exact;
    if (key_ == "pid" || key_ == "tid")
      event_.thread += fmt::format("{} ", static_cast<double>(exact));
    return true;
  }

  std::size_t depth_ = 0;
  std::size_t events_depth_ = 0;  ///< Of the list of events, while inside it.
  std::string key_;
  Event event_;
  std::vector<Json*> lists_;  ///< The open ones among the event's inputs.
  std::size_t values_in_event_ = 0;
};

/// It also ends a value that is so long that the parser's copy of it would fill the memory.
class Blocks : public std::streambuf {
 public:
  Blocks(const ReadBytes& read, const std::size_t& tokens) : read_(&read), tokens_(&tokens) {}

 protected:
  int_type underflow() override {
    const std::size_t count = (*read_)(block_);
    in_one_token_ = std::exchange(seen_, *tokens_) == *tokens_ ? in_one_token_ + count : 0;
    if (in_one_token_ > longest_value)
      throw InputError("one of its values passes the limit of {}", format_bytes(longest_value));
    setg(block_.data(), block_.data(), block_.data() + count);
    return count == 0 ? traits_type::eof() : traits_type::to_int_type(block_[0]);
  }

 private:
  const ReadBytes* read_;
  const std::size_t* tokens_;
  std::vector<char> block_ = std::vector<char>(std::size_t{1} << 16U);
  std::size_t seen_ = 0;
  std::size_t in_one_token_ = 0;
};

}  // namespace

CallList parse_profiler_trace(const ReadBytes& read) {
  EventReader reader;
  Blocks blocks{read, reader.tokens};
  std::istream stream{&blocks};
  Json::sax_parse(stream, &reader);
  if (!reader.has_events) {
    throw InputError(
        "it has no traceEvents; give a trace from torch.profiler's export_chrome_trace");
  }
  return std::move(reader.timeline).outermost_calls();
}

}  // namespace ksweep
