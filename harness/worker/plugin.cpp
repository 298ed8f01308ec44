#include "harness/worker/plugin.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>

#include "harness/core/files.h"
#include "harness/core/ranges.h"

namespace ksweep {
namespace {

constexpr const char* not_a_plugin =
    " is not a ksweep plugin; add KSWEEP_SCENARIOS(...) to its source";

}  // namespace

std::vector<Scenario> load_plugin(const std::string& path) {
  // Read from the file, since merely loading code for another libtorch can crash.
  const std::string bytes = read_file(path);
  const std::size_t mark = bytes.find("ksweep SDK ");
  if (mark == std::string::npos) throw std::runtime_error(path + not_a_plugin);
  const std::string abi = bytes.substr(mark, bytes.find('\0', mark) - mark);
  const std::string remedy =
      std::string{". Rebuild it against "} + plugin_abi + ", or give ksweep its source";
  if (abi != plugin_abi) throw std::runtime_error(path + " was built against " + abi + remedy);
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw std::runtime_error(std::string{"cannot load "} + ::dlerror() + remedy);
  void* const entry_point = ::dlsym(library, "ksweep_plugin_scenarios");
  if (entry_point == nullptr) throw std::runtime_error(path + not_a_plugin);
  std::vector<Scenario> scenarios;
  reinterpret_cast<void (*)(std::vector<Scenario>*)>(entry_point)(&scenarios);
  return scenarios;
}

Function load_impl(const std::string& path) {
  if (::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr)
    throw std::runtime_error(std::string{"cannot load "} + ::dlerror());
  const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow("ksweep_impl::call", "");
  return [handle](const Tensors& inputs) {
    c10::Stack stack{inputs.begin(), inputs.end()};
    if (stack.size() != handle.schema().arguments().size()) {
      throw std::runtime_error(c10::str("the impl's function must take the scenario's ",
                                        stack.size(), " tensors, and is ", handle.schema()));
    }
    handle.callBoxed(stack);
    Tensors outputs;
    for (const c10::IValue& result : stack)
      append(outputs, result.isTensorList() ? result.toTensorVector() : Tensors{result.toTensor()});
    return outputs;
  };
}

ScenarioInfo describe(const Scenario& scenario) {
  if (!scenario.prepare)
    throw std::runtime_error("scenario " + scenario.name + " needs a .prepare");
  return {.name = scenario.name,
          .summary = scenario.summary,
          .axes = scenario.axes,
          .constraints = scenario.constraints};
}

}  // namespace ksweep
