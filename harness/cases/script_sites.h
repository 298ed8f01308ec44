#pragma once

#include <map>
#include <string>

#include "harness/core/script.h"

/// What makes a script's site the same in another process, and how two sites are related.
namespace ksweep {

/// Gives each variable a name that no other has, and that an axis may have.
Site with_free_names(Site site);

/// The keys of the sites that one process meets. A key depends on the site's variables and on the
/// text of its places, and not on their line numbers, which another revision may have shifted.
class SiteKeys {
 public:
  std::string next(const Site& site);

 private:
  std::map<std::string, std::int64_t> counts_;
};

/// Whether one of its variables or places has this value. The text may also be NAME=VALUE.
bool is_arm(const Site& site, const std::string& text);
/// Throws InputError for a text of --reference that no site is.
void require_arms(const std::vector<Site>& sites, const std::vector<std::string>& texts);

/// Whether their answers are worth comparing. Two points must differ only in their `line_arg`.
bool may_be_partners(const Site& one, const Site& other);
/// Whether a loop gives them other numbers or flags, such as `dim` or `causal`. Those that come
/// with the name of an arm do not count.
bool differ_in_a_setting(const Site& one, const Site& other);
/// Whether arms have names or lines of their own, so that a setting is not what makes an arm.
bool have_named_arms(const Site& one, const Site& other);
/// Whether nothing but a counter tells them apart.
bool is_repeat(const Site& one, const Site& other);
/// Whether `reference`, which is the arm `text`, is meant to give the same answer as `site`. It is
/// not if they also differ in something else that the script varies, such as a flag `causal`.
bool stands_for(const Site& reference, const std::string& text, const Site& site);

/// What the points of one line of a `perf_report` have in common.
std::string line_of(const Site& point);

/// "n=64,kernel=mine at bench.py:14", for a message.
std::string describe(const Site& site);

}  // namespace ksweep
