// With an argument, prints the command of --counters for that log. Without, parses its input.

#include <iostream>
#include <iterator>

#include "profiling/nsight/commands.h"
#include "profiling/nsight/counters.h"

int main(int argc, char** argv) {
  using namespace ksweep::profiling;
  if (argc > 1) {
    std::set<std::string> metrics;
    for (const Counter& counter : counters_with({})) metrics.insert(counter.metric);
    for (const std::string& word : ncu_counters(argv[1], metrics)) std::cout << word << '\n';
    return 0;
  }
  const Counts counts = parse_counters({std::istreambuf_iterator<char>{std::cin}, {}});
  for (const auto& [name, value] : counts.figures) std::cout << name << ' ' << value << '\n';
}
