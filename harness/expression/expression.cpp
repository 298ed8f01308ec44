#include "harness/expression/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using enum Expression::Kind;

constexpr std::size_t longest_expression = 100'000;
/// Each deepens the tree, over which evaluation recurses.
constexpr int most_operations = 2048;
constexpr int deepest_nesting = 24;

bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }

/// The length of the token with which `text` starts.
std::size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == '"' || text[0] == '\'')
    return std::min(text.find(text[0], 1), text.size() - 1) + 1;
  const bool number = is_digit(text[0]) || text[0] == '.';
  std::size_t end = 0;
  const auto continues_number = [&] {
    const bool exponent_sign = (text[end] == '-' || text[end] == '+') && text[end - 1] == 'e';
    return text[end] == '.' || exponent_sign;
  };
  const auto continues_name = [&] {
    return end > 0 && text[end] == '.' && end + 1 < text.size() && is_word_letter(text[end + 1]);
  };
  while (end < text.size() &&
         (is_word_letter(text[end]) || (number && continues_number()) || continues_name()))
    ++end;
  if (end > 0) return end;
  constexpr std::array pairs{"**", "//", "<=", ">=", "==", "!="};
  return contains(pairs, text.substr(0, 2)) ? 2 : 1;
}

bool is_quoted(std::string_view token) {
  return token.size() > 1 && (token[0] == '"' || token[0] == '\'') && token.back() == token[0];
}

class Parser {
 public:
  explicit Parser(std::string_view text, bool is_python = false)
      : whole_(text), rest_(trim(text)), is_python_(is_python) {
    if (text.size() > longest_expression) {
      throw InputError("an expression is longer than {} characters; split it",
                       with_commas(longest_expression));
    }
  }

  Expression conditional() {
    const Nested nested{*this};
    Expression then = binary(0);
    if (!accept("if")) return then;
    Expression condition = binary(0);
    expect("else");
    return apply("if", {std::move(then), std::move(condition), conditional()});
  }

  /// Items up to `closer`, which is empty for the end of the text.
  std::vector<Expression> items(std::string_view closer) {
    std::vector<Expression> found;
    while (!accept(closer)) {
      std::string keyword;
      const std::string_view after = trim(rest_.substr(peek().size()));
      if (after.starts_with('=') && !after.starts_with("==")) {
        keyword = take();
        take();
      } else if (!found.empty() && !found.back().keyword.empty()) {
        fail("a keyword, since one came before");
      }
      found.push_back(conditional());
      found.back().keyword = std::move(keyword);
      if (!accept(",") && peek() != closer) {
        fail(closer.empty() ? "a comma" : fmt::format("a comma or '{}'", closer));
      }
    }
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(token.empty() ? "the end" : fmt::format("'{}'", token));
  }

 private:
  struct Nested {
    explicit Nested(Parser& owner) : parser(&owner) {
      if (++parser->depth_ > deepest_nesting) parser->fail("less nesting");
    }
    Nested(Nested&&) = delete;
    ~Nested() { --parser->depth_; }
    Parser* parser;
  };

  static Expression apply(std::string_view symbol, std::vector<Expression> operands) {
    return {.kind = operation, .text = std::string{symbol}, .operands = std::move(operands)};
  }

  [[nodiscard]] std::string_view peek() const { return rest_.substr(0, token_length(rest_)); }

  std::string_view take() {
    const std::string_view token = peek();
    rest_ = trim(rest_.substr(token.size()));
    return token;
  }

  bool accept(std::string_view token) {
    if (peek() != token) return false;
    take();
    return true;
  }

  [[noreturn]] void fail(const std::string& wanted) const {
    throw InputError("in '{}', expected {} but found {}", first_line(whole_, 200), wanted,
                     rest_.empty() ? "the end" : "'" + first_line(rest_, 20) + "'");
  }

  Expression binary(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> levels{
        {"or"}, {"and"}, {"<", "<=", ">", ">=", "==", "!="}, {"+", "-"}, {"*", "/", "//", "%"}};
    constexpr std::size_t comparisons = 2;
    if (level == levels.size()) return unary();
    if (level == comparisons && accept("not")) {
      const Nested nested{*this};
      return apply("not", {binary(level)});
    }
    Expression left = binary(level + 1);
    for (int count = 0; contains(levels[level], peek()); ++count) {
      if (level == comparisons && count > 0) fail("'and' between two comparisons");
      if (++operations_ > most_operations) fail("fewer operations");
      Expression joined = apply(take(), {});
      joined.operands.push_back(std::move(left));
      joined.operands.push_back(binary(level + 1));
      left = std::move(joined);
    }
    return left;
  }

  Expression unary() {
    if (accept("-")) {
      const Nested nested{*this};
      return apply("-", {{.constant = {Value{0}}}, unary()});
    }
    Expression base = primary();
    if (peek() == "^") fail("** for a power");
    if (!accept("**")) return base;
    const Nested nested{*this};
    return apply("**", {std::move(base), unary()});
  }

  /// {'name': value, ...}, as a list with keywords.
  Expression dictionary() {
    Expression entries{.kind = list};
    while (!accept("}")) {
      if (!is_quoted(peek())) fail("a name in quotes");
      const std::string_view key = take();
      expect(":");
      entries.operands.emplace_back(conditional()).keyword = key.substr(1, key.size() - 2);
      if (!accept(",") && peek() != "}") fail("a comma or '}'");
    }
    return entries;
  }

  Expression primary() {
    if (is_python_ && accept("{")) return dictionary();
    if (accept("[")) return {.kind = list, .operands = items("]")};
    if (accept("(")) {
      if (accept(")")) return {.kind = list};
      Expression first = conditional();
      if (accept(")")) return first;
      expect(",");
      Expression tuple{.kind = list, .operands = items(")")};
      tuple.operands.insert(tuple.operands.begin(), std::move(first));
      return tuple;
    }
    const std::string_view token = peek();
    if (is_quoted(token)) {
      return {.constant = {Value{std::string{take().substr(1, token.size() - 2)}}}};
    }
    if (accept("None")) return {};
    // As in 1,024, which would otherwise be two numbers.
    if (token.size() > 1 && token[0] == '0' && std::ranges::all_of(token, is_digit))
      fail("a number without a leading zero or a separator of thousands");
    if (Value value = spelled_value(token); !std::holds_alternative<std::string>(value)) {
      take();
      return {.constant = {std::move(value)}};
    }
    if (token.empty() || !is_word_letter(token[0]) || is_digit(token[0]) ||
        (!is_python_ && token.find('.') != std::string_view::npos))
      fail("a value");
    take();
    if (accept("(")) return {.kind = call, .text = std::string{token}, .operands = items(")")};
    return {.kind = name, .text = std::string{token}};
  }

  std::string_view whole_;
  std::string_view rest_;
  bool is_python_;
  int depth_ = 0;
  int operations_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text) {
  Parser parser{text};
  Expression expression = parser.conditional();
  parser.expect("");
  return expression;
}

Expression parse_arguments(std::string_view text) {
  return {.kind = list, .operands = Parser{text}.items("")};
}

Expression parse_python_values(std::string_view text) {
  return {.kind = list, .operands = Parser{text, /*is_python=*/true}.items("")};
}

std::vector<std::string> identifiers_in(std::string_view text) {
  std::vector<std::string> found;
  for (std::size_t start = 0; start < text.size();) {
    std::size_t end = start;
    while (end < text.size() && is_word_letter(text[end])) ++end;
    const std::string word{text.substr(start, end - start)};
    const bool attribute = start > 0 && text[start - 1] == '.';
    if (!word.empty() && !is_digit(word[0]) && !attribute) add_once(found, word);
    start = end + 1;
  }
  return found;
}

}  // namespace ksweep
