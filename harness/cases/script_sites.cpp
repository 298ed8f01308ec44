#include "harness/cases/script_sites.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/cases/scenario_rules.h"
#include "harness/core/call.h"
#include "harness/core/checksum.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Kind = Variable::Kind;

Case values_of(const Site& site, const auto& is_kept) {
  return map_each(filter(site.variables, is_kept),
                  [](const Variable& one) { return std::pair{one.name, one.value}; });
}

bool spells(const std::string& text, const std::string& name, const std::string& value) {
  return !value.empty() && (text == value || text == name + "=" + value);
}

bool spells(const std::string& text, const Place& place) {
  return spells(text, place_axis, place.line) || spells(text, place_axis, place.result);
}

std::vector<Variable> variables_spelled(const Site& site, const std::string& text) {
  return filter(site.variables, [&](const Variable& one) {
    return one.kind != Kind::trait && (site.line_arg.empty() || one.name == site.line_arg) &&
           spells(text, one.name, to_text(one.value));
  });
}

bool is_name(const Variable& one) {
  const auto* const text = std::get_if<std::string>(&one.value);
  return one.kind == Kind::function || (one.kind <= Kind::field && text != nullptr &&
                                        !contains(dtype_names, *text) && *text != "None");
}

bool have_same_lines(const Site& one, const Site& other) {
  return std::ranges::equal(one.places, other.places, {}, &Place::line, &Place::line);
}

}  // namespace

Site with_free_names(Site site) {
  std::vector<Variable*> best_first = map_each(site.variables, [](Variable& one) { return &one; });
  sort_by(best_first, [](const Variable* one) { return one->kind; });
  Case taken;
  for (Variable* const one : best_first) {
    const bool is_line_arg = one->kind == Kind::named && one->name == site.line_arg;
    const auto is_taken = [&] {
      const Value* const other = find_value(taken, one->name);
      return is_reserved_name(one->name) || (other != nullptr && *other != one->value) ||
             contains(std::array{place_axis, repeat_axis, call_axis}, one->name);
    };
    while (is_taken()) one->name += '_';
    if (is_line_arg) site.line_arg = one->name;
    if (find_value(taken, one->name) != nullptr) {
      one->name.clear();  // It was only passed on.
    } else {
      taken.emplace_back(one->name, one->value);
    }
  }
  std::erase_if(site.variables, [](const Variable& one) { return one.name.empty(); });
  return site;
}

std::string SiteKeys::next(const Site& site) {
  Case values = values_of(site, [](const Variable&) { return true; });
  std::ranges::sort(values);
  const std::string text = to_text(values) + "\n" + join(map_each(site.places, &Place::code), "\n");
  return fingerprint_text(fmt::format("{}\n{}", ++counts_[text], text));
}

bool is_arm(const Site& site, const std::string& text) {
  return !variables_spelled(site, text).empty() ||
         (site.line_arg.empty() &&
          std::ranges::any_of(site.places, [&](const Place& one) { return spells(text, one); }));
}

void require_arms(const std::vector<Site>& sites, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    if (std::ranges::any_of(sites, [&](const Site& site) { return is_arm(site, text); })) continue;
    throw InputError(
        "--reference '{}' is none of the script's arms, so nothing can be checked against it; give "
        "a value that `ksweep run --dry-run` lists, with --again",
        first_line(text, 100));
  }
}

bool may_be_partners(const Site& one, const Site& other) {
  const auto is_shape = [&](const Variable& variable) { return variable.name != one.line_arg; };
  return one.line_arg == other.line_arg &&
         (one.line_arg.empty() || values_of(one, is_shape) == values_of(other, is_shape));
}

bool differ_in_a_setting(const Site& one, const Site& other) {
  const Case theirs = values_of(other, [](const Variable&) { return true; });
  const std::vector<Variable> unlike = filter(one.variables, [&](const Variable& own) {
    const Value* const value = find_value(theirs, own.name);
    return value != nullptr && *value != own.value && own.name != one.line_arg;
  });
  return std::ranges::any_of(unlike, [&](const Variable& own) {
    const auto is_its_name = [&](const Variable& name) {
      const bool are_bound = own.binding > 0 && own.binding == name.binding;
      const bool are_fields = own.kind == Kind::field && name.kind == Kind::field;
      return is_name(name) && name.depth == own.depth && (are_bound || are_fields);
    };
    return (own.kind <= Kind::field || own.kind == Kind::counter) && own.name != "threads" &&
           !std::holds_alternative<std::string>(own.value) &&
           std::ranges::none_of(unlike, is_its_name);
  });
}

bool have_named_arms(const Site& one, const Site& other) {
  return !have_same_lines(one, other) ||
         std::ranges::any_of(one.variables, [](const Variable& own) {
           return is_name(own) && (own.kind != Kind::function || own.binding > 0);
         });
}

bool is_repeat(const Site& one, const Site& other) {
  const auto counts = [](const Variable& variable) { return variable.kind != Kind::counter; };
  return values_of(one, counts) == values_of(other, counts) && have_same_lines(one, other);
}

bool stands_for(const Site& reference, const std::string& text, const Site& site) {
  if (!is_arm(reference, text) || !may_be_partners(reference, site)) return false;
  const std::vector<Variable> arms = variables_spelled(reference, text);
  // What lies deeper than the choice of the arm is a part of the arm.
  std::int64_t depth =
      std::ranges::find_if(reference.places, [&](const Place& one) { return spells(text, one); }) -
      reference.places.begin();
  for (const Variable& arm : arms) depth = std::min(depth, arm.depth);
  const auto must_match = [&](const Variable& one) {
    const auto comes_with = [&](const Variable& arm) {
      return arm.name == one.name ||
             (arm.binding > 0 && arm.binding == one.binding && arm.depth == one.depth);
    };
    const bool is_chosen = one.kind <= Kind::field || one.kind == Kind::counter ||
                           (one.kind == Kind::parameter && one.depth <= depth);
    return is_chosen && std::ranges::none_of(arms, comes_with);
  };
  const Case own = values_of(site, [](const Variable&) { return true; });
  return std::ranges::all_of(values_of(reference, must_match), [&](const auto& entry) {
    const Value* const value = find_value(own, entry.first);
    return value == nullptr || *value == entry.second;
  });
}

std::string line_of(const Site& point) {
  const Case values = values_of(point, [&](const Variable& one) {
    return one.kind != Kind::named || one.name == point.line_arg;
  });
  return to_text(values) + "\n" + join(map_each(point.places, &Place::line), "\n");
}

std::string describe(const Site& site) {
  const std::string values = to_text(values_of(site, [](const Variable& one) {
    return one.kind == Kind::named || one.kind == Kind::size || one.kind == Kind::counter ||
           one.name == "shapes";
  }));
  const std::string line = site.places.empty() ? "" : " at " + site.places.back().line;
  return std::string{trim(first_line(values, 200) + line)};
}

}  // namespace ksweep
