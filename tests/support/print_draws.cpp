// print_draws SPEC COUNT SEED prints a spec's draws between tabs, under a header.

#include <iostream>

#include "harness/cases/spec.h"
#include "harness/core/case.h"
#include "harness/core/text.h"

int main(int argc, char** argv) {
  try {
    if (argc != 4) return 2;
    const ksweep::Draws draws = ksweep::draw_cases(ksweep::read_spec(argv[1]).fuzzer,
                                                   std::stoll(argv[2]), std::stoll(argv[3]));
    std::cout << ksweep::join(draws.columns, "\t") << '\n';
    for (const auto& row : draws.rows)
      std::cout << ksweep::join(ksweep::to_texts(row), "\t") << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
