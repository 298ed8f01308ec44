// The scenario library's classes, which ksweep/_worker/native.py uses as
// torch.classes.ksweep_native. They take tensors without Python's headers, so one build serves
// every version of Python.

#include <ATen/Context.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include "harness/native/bound_call.h"
#include "harness/native/failure.h"
#include "harness/native/made_tensors.h"
#include "harness/native/plugin.h"
#include "harness/native/questions.h"
#include "harness/native/timed_loop.h"

namespace ksweep::native {
namespace {

// PyTorch passes each argument by value.
// NOLINTBEGIN(performance-unnecessary-value-param)

/// Python has None for an undefined tensor.
using MaybeTensors = std::vector<std::optional<at::Tensor>>;
using Numbers = std::vector<std::int64_t>;

Tensors from_python(const MaybeTensors& given) {
  Tensors tensors;
  for (const auto& one : given) tensors.push_back(one.value_or(at::Tensor{}));
  return tensors;
}

/// An object that Python holds.
template <typename T>
struct Held : torch::CustomClassHolder {
  template <typename... Arguments>
  explicit Held(Arguments&&... arguments) : value(std::forward<Arguments>(arguments)...) {}
  T value;
};

template <typename T>
using Handle = c10::intrusive_ptr<Held<T>>;

template <typename T, typename... Arguments>
Handle<T> hold(Arguments&&... arguments) {
  return c10::make_intrusive<Held<T>>(std::forward<Arguments>(arguments)...);
}

struct Library {};
using Plugin = std::vector<Scenario>;

/// A workload's functions may refer to the Params from which it was prepared.
struct Prepared {
  std::shared_ptr<const CaseParams> params;
  Workload workload;
};

struct Callable {
  Function function;
  std::shared_ptr<const CaseParams> params;
};

struct Loop {
  TimedLoop timed;
  std::shared_ptr<const CaseParams> params;
};

template <typename Enumeration>
Enumeration as(std::int64_t number) {
  return static_cast<Enumeration>(number);
}

Function function_in(const std::optional<Handle<Callable>>& held) {
  return held ? (*held)->value.function : Function{};
}

void define_callable(torch::Library& library) {
  library.class_<Held<Callable>>("Function")
      .def("call", [](Handle<Callable> self, MaybeTensors inputs) {
        return guarded([&] { return self->value.function(from_python(inputs)); });
      });
}

std::optional<Handle<Callable>> function_of(const Prepared& prepared, const std::string& name) {
  const Workload& workload = prepared.workload;
  const std::map<std::string, Function> functions{
      {"run", workload.run},
      {"fresh", workload.fresh},
      {"reset", workload.reset ? Function{workload.reset} : Function{}},
      {"loss", workload.loss},
      {"reference", workload.reference}};
  if (!functions.at(name)) return std::nullopt;
  return hold<Callable>(Callable{functions.at(name), prepared.params});
}

void define_workload(torch::Library& library) {
  using Self = Handle<Prepared>;
  library.class_<Held<Prepared>>("Workload")
      .def("function", [](Self self, std::string name) { return function_of(self->value, name); })
      .def("facts",
           [](Self self) {
             const Workload& own = self->value.workload;
             const Tolerance& stated = own.tolerance;
             return std::tuple{own.inputs,
                               own.in_place,
                               std::vector{stated.growth, stated.magnitude, stated.relative},
                               own.flops,
                               own.bytes,
                               static_cast<bool>(own.check),
                               static_cast<bool>(own.error),
                               static_cast<bool>(own.metrics)};
           })
      .def("check",
           [](Self self, MaybeTensors inputs, MaybeTensors outputs, bool differentiates) {
             WorkerTrial trial{from_python(inputs), from_python(outputs), differentiates};
             guarded([&] { self->value.workload.check(trial); });
           })
      .def("error",
           [](Self self, MaybeTensors outputs) {
             return guarded([&] { return self->value.workload.error(from_python(outputs)); });
           })
      .def("metrics", [](Self self, MaybeTensors outputs) {
        c10::Dict<std::string, double> figures;
        for (const auto& [name, value] :
             guarded([&] { return self->value.workload.metrics(from_python(outputs)); }))
          figures.insert(name, value);
        return figures;
      });
}

void define_plugin(torch::Library& library) {
  library.class_<Held<Plugin>>("Plugin")
      .def("describe",
           [](Handle<Plugin> self) {
             c10::impl::GenericList scenarios{c10::AnyType::get()};
             for (const Scenario& scenario : self->value)
               scenarios.push_back(guarded([&] { return describe(scenario); }));
             return c10::IValue{scenarios};
           })
      .def("prepare",
           [](Handle<Plugin> self, std::int64_t place, c10::Dict<std::string, c10::IValue> point,
              at::Device device, std::int64_t dtype) {
             static WorkerInputs inputs;
             const auto params = std::make_shared<const CaseParams>(
                 c10::IValue{point}.toGenericDict(), device, as<at::ScalarType>(dtype));
             Prepared prepared{params};
             const Tensors left = guarded([&] {
               return tensors_left_by(
                   [&] { prepared.workload = self->value.at(place).prepare(*params, inputs); });
             });
             return std::tuple{hold<Prepared>(std::move(prepared)), left};
           });
}

/// The address of a function that the timing library can call with that of a TimedLoop.
template <auto time, auto... options>
std::int64_t callback() {
  bool (*const function)(TimedLoop*, std::int64_t) = [](TimedLoop* loop, std::int64_t calls) {
    try {
      (loop->*time)(calls, options...);
      return true;
    } catch (...) {
      keep_failure();
      return false;
    }
  };
  return reinterpret_cast<std::int64_t>(function);
}

void define_loop(torch::Library& library) {
  using Self = Handle<Loop>;
  library.class_<Held<Loop>>("Loop")
      .def("autocast",
           [](Self self, at::Device device, std::int64_t dtype) {
             self->value.timed.autocast(device.type(), as<at::ScalarType>(dtype));
           })
      // The place is that of a turn that exists, or of the next one.
      .def("load",
           [](Self self, std::int64_t place, MaybeTensors arguments, Tensors roots, Tensors leaves,
              Tensors seeds) {
             auto& turns = self->value.timed.turns;
             if (place == std::ssize(turns)) turns.emplace_back();
             turns.at(place) = {from_python(arguments), std::move(roots), std::move(leaves),
                                std::move(seeds)};
           })
      .def("renew_from",
           [](Self self, std::optional<Handle<Callable>> reset,
              std::optional<Handle<Callable>> fresh, MaybeTensors inputs, Tensors weights,
              Numbers constants) {
             TimedLoop& loop = self->value.timed;
             loop.reset = function_in(reset);
             loop.fresh = function_in(fresh);
             loop.inputs = from_python(inputs);
             loop.weights = std::move(weights);
             loop.constants = std::move(constants);
           })
      .def("take_answer",
           [](Self self) {
             const TimedLoop::Answer answer = std::exchange(self->value.timed.latest, {});
             return std::tuple{answer.outputs, answer.seeds, answer.gradients};
           })
      .def("callback", [](Self self, std::string name) {
        const std::map<std::string, std::int64_t> functions{
            {"renew_fwd", callback<&TimedLoop::renew, false, false>()},
            {"renew_bwd", callback<&TimedLoop::renew, true, true>()},
            {"renew_fwd_bwd", callback<&TimedLoop::renew, true, false>()},
            {"forward", callback<&TimedLoop::time_forward>()},
            {"backward", callback<&TimedLoop::time_backward, true>()},
            {"last_backward", callback<&TimedLoop::time_backward, false>()},
            {"both", callback<&TimedLoop::time_both>()}};
        return Numbers{functions.at(name), reinterpret_cast<std::int64_t>(&self->value.timed)};
      });
}

void define_library(torch::Library& library) {
  using Self = Handle<Library>;
  library.class_<Held<Library>>("Library")
      .def(torch::init<>())
      .def("load_plugin",
           [](Self /*self*/, std::string path) {
             return hold<Plugin>(guarded([&] { return load_plugin(path); }));
           })
      .def("bind",
           [](Self /*self*/, std::string name, std::vector<std::string> keywords,
              c10::IValue values, Numbers written, bool returns_numbers) {
             BoundCall call =
                 guarded([&] { return BoundCall{name, keywords, values.toTupleRef().elements()}; });
             call.written = std::move(written);
             call.returns_numbers = returns_numbers;
             return hold<Callable>(Callable{std::move(call)});
           })
      .def("make_loop",
           [](Self /*self*/, Handle<Callable> run, std::optional<Handle<Callable>> loss,
              bool in_place, bool keeps_answers) {
             return hold<Loop>(
                 Loop{{run->value.function, function_in(loss), in_place, keeps_answers},
                      run->value.params});
           })
      // PyTorch turns a dtype, a layout or a memory format into its number on the way here.
      .def("number_of", [](Self /*self*/, std::int64_t enumerator) { return enumerator; })
      // The whole object, so that it also covers the switches that Python cannot read.
      .def("hash_switches",
           [](Self /*self*/) {
             return static_cast<std::int64_t>(std::hash<std::string_view>{}(
                 {reinterpret_cast<const char*>(&at::globalContext()), sizeof(at::Context)}));
           })
      .def("take_question",
           [](Self /*self*/) {
             return c10::IValue{
                 c10::ivalue::Tuple::create(std::exchange(Questions::instance().question, {}))};
           })
      .def("answer", [](Self /*self*/, MaybeTensors tensors) {
        Questions::instance().answer = from_python(tensors);
      });
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

extern "C" void ksweep_send_questions_to(bool (*worker)()) {
  Questions::instance().worker = worker;
}

TORCH_LIBRARY(ksweep_native, library) {
  define_callable(library);
  define_workload(library);
  define_plugin(library);
  define_loop(library);
  define_library(library);
}

}  // namespace ksweep::native
