#include "harness/native/plugin.h"

#include <dlfcn.h>

#include <array>
#include <fstream>
#include <sstream>

namespace ksweep::native {
namespace {

constexpr const char* not_a_plugin =
    " is not a ksweep plugin; add KSWEEP_SCENARIOS(...) to its source";

c10::IValue members(std::initializer_list<std::pair<const char*, c10::IValue>> entries) {
  c10::impl::GenericDict dict{c10::StringType::get(), c10::AnyType::get()};
  for (const auto& [name, value] : entries) dict.insert(name, value);
  return dict;
}

template <typename Item, typename Convert>
c10::IValue list_of(const std::vector<Item>& items, const Convert& convert) {
  c10::impl::GenericList list{c10::AnyType::get()};
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

c10::IValue describe_axis(const Axis& axis) {
  constexpr std::array kinds{"size", "choice", "any", "flag"};
  const auto convert = [](const Value& value) {
    return std::visit([](const auto& held) { return c10::IValue{held}; }, value);
  };
  return members({{"name", axis.name},
                  {"kind", kinds.at(static_cast<std::size_t>(axis.kind))},
                  {"defaults", list_of(axis.defaults, convert)},
                  {"choices", axis.choices},
                  {"monotone", axis.monotone},
                  {"optional", axis.optional},
                  {"help", axis.help}});
}

}  // namespace

std::vector<Scenario> load_plugin(const std::string& path) {
  // Read from the file, since merely loading code for another libtorch can crash.
  std::ostringstream contents;
  contents << std::ifstream{path, std::ios::binary}.rdbuf();
  const std::string bytes = contents.str();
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

c10::IValue describe(const Scenario& scenario) {
  if (!scenario.prepare)
    throw std::runtime_error("scenario " + scenario.name + " needs a .prepare");
  const auto describe_constraint = [](const Constraint& constraint) {
    return members({{"axis", constraint.axis}, {"at_most", constraint.bound}});
  };
  return members({{"name", scenario.name},
                  {"summary", scenario.summary},
                  {"axes", list_of(scenario.axes, describe_axis)},
                  {"constraints", list_of(scenario.constraints, describe_constraint)}});
}

}  // namespace ksweep::native
