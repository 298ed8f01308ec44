#include "harness/checking/swaps.h"

#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;

/// One class or function of the swap's file.
struct Replacement {
  std::string name;
  Places sites;  ///< In the order of their first calls.
};

std::vector<Replacement> replacements_at(const std::vector<SwapSite>& sites) {
  std::vector<Replacement> found;
  for (std::int64_t place = 0; place < std::ssize(sites); ++place) {
    const auto known = std::ranges::find(found, sites[place].name, &Replacement::name);
    (known == found.end() ? found.emplace_back(Replacement{sites[place].name}) : *known)
        .sites.push_back(place);
  }
  return found;
}

std::string describe(const Replacement& replacement, const std::vector<SwapSite>& sites) {
  if (sites[replacement.sites[0]].path.empty()) return "the operator " + replacement.name;
  return replacement.name + " in " + counted(replacement.sites.size(), "module");
}

bool is_wrong_with(Examination& exam, Places sites) {
  exam.requests.ask(ChooseSwaps{std::move(sites)});
  // The reference's gradients are paired with those of one graph, and this call makes another.
  if (differentiates(*exam.request)) exam.judge->forget({});
  const Run run = exam.call_on({}, "some swaps");
  return exam.judge->judge({run.name, {}, exam.requests.ask(run)}).result ==
         Agreement::Result::differs;
}

/// The last of the fewest first sites that make the answer wrong. All of them together do.
std::int64_t first_wrong_site(Examination& exam, const Places& sites) {
  std::ptrdiff_t right = 0;
  std::ptrdiff_t wrong = std::ssize(sites);
  // A wrong replacement is usually wrong wherever it is, so the first site is tried first.
  for (std::ptrdiff_t count = 1; wrong - right > 1; count = (right + wrong) / 2)
    (is_wrong_with(exam, {sites.begin(), sites.begin() + count}) ? wrong : right) = count;
  return sites[wrong - 1];
}

std::string blame(Examination& exam, const std::vector<Replacement>& replacements,
                  const std::vector<SwapSite>& sites) {
  const std::string names = join(map_each(replacements, &Replacement::name), ", ");
  const bool is_alone = replacements.size() == 1;
  std::string found = (is_alone ? "" : "one of ") + names + " went wrong";
  // The later steps of a check find faults that a single call on the original values does not show.
  if (exam.verdict.steps.at(0).result != CheckStep::Result::failed) return found;
  try {
    if (is_wrong_with(exam, {})) return "the model differs from itself even with nothing replaced";
    for (const Replacement& replacement : replacements) {
      if (!is_alone && !is_wrong_with(exam, replacement.sites)) continue;
      found = replacement.name + " went wrong first";
      const std::int64_t site = first_wrong_site(exam, replacement.sites);
      if (sites[site].path.empty()) return found;
      // The errors of the modules before it may have added up.
      return found + ", at the module " + sites[site].path +
             (site == replacement.sites[0] ? "" : " or before");
    }
    return names + " are wrong only together";
  } catch (const RequestFailed&) {
    return found;
  }
}

}  // namespace

void review_swaps(Examination& exam) {
  const std::vector<SwapSite> sites = exam.requests.ask(ChooseSwaps{}).sites;
  const std::vector<Replacement> replacements = replacements_at(sites);
  if (exam.agreement.result == Agreement::Result::differs && exam.judge) {
    exam.agreement.detail = blame(exam, replacements, sites) + ": " + exam.agreement.detail;
    return;
  }
  const auto texts =
      map_each(replacements, [&](const Replacement& one) { return describe(one, sites); });
  exam.add("swapped", "it swaps " + join(texts, ", "));
}

}  // namespace ksweep
