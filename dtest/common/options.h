// Command lines, on getopt_long. Every tool gets --help and --version.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dapple::tool {

// Reads a decimal or 0x number, with an optional K, M or G (powers of 1024). Throws UsageError.
uint64_t parse_number(std::string_view text, uint64_t lowest, uint64_t highest);

int parse_cpu(std::string_view text);

// Returns the index of `text` in `choices`. Throws UsageError.
size_t parse_choice(std::string_view text, const std::vector<std::string_view>& choices);

std::vector<std::string> split(std::string_view text, char separator);

class Options {
 public:
  // Either form may be left out: 0 or nullptr.
  struct Name {
    char letter;
    const char* word;
  };
  using Action = std::function<void(const std::string& argument)>;

  // `usage` opens the help; the list of options follows it.
  Options(const char* tool, std::string usage) : tool_{tool}, usage_{std::move(usage)} {}

  // `argument` names the option's value in the help, or is nullptr if it takes none. A UsageError from
  // `action` is reported with the option's name.
  Options& add(Name name, const char* argument, std::string help, Action action);
  Options& flag(Name name, std::string help, bool& value);
  Options& text(Name name, const char* argument, std::string help, std::string& value);

  template <class Number>
  Options& number(Name name, const char* argument, std::string help, Number& value, uint64_t lowest = 0,
                  uint64_t highest = std::numeric_limits<Number>::max()) {
    return add(name, argument, std::move(help), [&value, lowest, highest](const std::string& given) {
      value = static_cast<Number>(parse_number(given, lowest, highest));
    });
  }

  // Returns the operands, or nothing if it printed the help or the version and the tool is done.
  // -h means --help unless the tool gave it a meaning. Throws UsageError.
  [[nodiscard]] std::optional<std::vector<std::string>> parse(int argc, char** argv) const;

  [[nodiscard]] std::string help() const;

 private:
  struct Entry {
    Name name;
    const char* argument;
    std::string help;
    Action action;
  };

  [[nodiscard]] int code_of(const Entry& entry) const;
  [[nodiscard]] const Entry* find(int code) const;

  const char* tool_;
  std::string usage_;
  std::vector<Entry> entries_;
};

}  // namespace dapple::tool
