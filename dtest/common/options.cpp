#include "dtest/common/options.h"

#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>

#include "dtest/common/error.h"

namespace dapple::tool {
namespace {

// What getopt_long returns for options that have no letter.
constexpr int help_code = 256;
constexpr int version_code = 257;
constexpr int first_word_code = 258;

std::string spelling(Options::Name name) {
  return name.word ? format("--%s", name.word) : format("-%c", name.letter);
}

std::string help_line(Options::Name name, const char* argument, const std::string& help) {
  std::string left = name.letter ? format("-%c%s", name.letter, name.word ? ", " : "") : "    ";
  if (name.word) left += spelling(name);
  if (argument) left += format(" %s", argument);
  return format("  %-26s %s\n", left.c_str(), help.c_str());
}

}  // namespace

uint64_t parse_number(std::string_view text, uint64_t lowest, uint64_t highest) {
  const bool hexadecimal = text.starts_with("0x");
  const char* const end = text.data() + text.size();
  uint64_t value = 0;
  auto [rest, error] =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  size_t shift = 0;
  if (const size_t unit = rest == end ? std::string_view::npos : std::string_view{"kKmMgG"}.find(*rest);
      unit != std::string_view::npos) {
    shift = 10 * (unit / 2 + 1);
    ++rest;
  }
  if (error != std::errc{} || rest != end || value > highest >> shift || value << shift < lowest) {
    throw UsageError{format("'%s' is not a number from %" PRIu64 " to %" PRIu64, std::string{text}.c_str(),
                            lowest, highest)};
  }
  return value << shift;
}

int parse_cpu(std::string_view text) { return static_cast<int>(parse_number(text, 0, CPU_SETSIZE - 1)); }

size_t parse_choice(std::string_view text, const std::vector<std::string_view>& choices) {
  std::string known;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == text) return i;
    known.append(i == 0 ? "" : ", ").append(choices[i]);
  }
  throw UsageError{"'" + std::string{text} + "' is not one of " + known};
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

Options& Options::add(Name name, const char* argument, std::string help, Action action) {
  entries_.push_back({name, argument, std::move(help), std::move(action)});
  return *this;
}

Options& Options::flag(Name name, std::string help, bool& value) {
  return add(name, nullptr, std::move(help), [&value](const std::string&) { value = true; });
}

Options& Options::text(Name name, const char* argument, std::string help, std::string& value) {
  return add(name, argument, std::move(help), [&value](const std::string& given) { value = given; });
}

int Options::code_of(const Entry& entry) const {
  return entry.name.letter ? entry.name.letter : first_word_code + static_cast<int>(&entry - entries_.data());
}

const Options::Entry* Options::find(int code) const {
  for (const Entry& entry : entries_) {
    if (code_of(entry) == code) return &entry;
  }
  return nullptr;
}

std::string Options::help() const {
  std::string text = usage_ + (usage_.ends_with('\n') ? "\n" : "\n\n");
  for (const Entry& entry : entries_) text += help_line(entry.name, entry.argument, entry.help);
  return text + help_line({find('h') ? '\0' : 'h', "help"}, nullptr, "print this help") +
         help_line({0, "version"}, nullptr, "print the version");
}

// getopt keeps its state in globals; the tools parse before they start a thread.
// NOLINTBEGIN(concurrency-mt-unsafe)
std::optional<std::vector<std::string>> Options::parse(int argc, char** argv) const {
  std::string letters = find('h') ? ":" : ":h";
  std::vector<option> words{{"help", no_argument, nullptr, help_code},
                            {"version", no_argument, nullptr, version_code}};
  for (const Entry& entry : entries_) {
    if (entry.name.letter) letters.append(1, entry.name.letter).append(entry.argument ? ":" : "");
    if (entry.name.word) {
      words.push_back(
          {entry.name.word, entry.argument ? required_argument : no_argument, nullptr, code_of(entry)});
    }
  }
  words.push_back({});

  optind = 0;
  for (int code = 0; (code = getopt_long(argc, argv, letters.c_str(), words.data(), nullptr)) != -1;) {
    if (const Entry* entry = find(code)) {
      try {
        entry->action(entry->argument ? optarg : "");
      } catch (const UsageError& error) {
        throw UsageError{spelling(entry->name) + ": " + error.what()};
      }
    } else if (code == help_code || code == 'h') {
      std::fputs(help().c_str(), stdout);
      return std::nullopt;
    } else if (code == version_code) {
      std::printf("%s (Dapple) %s\n", tool_, DAPPLE_VERSION);
      return std::nullopt;
    } else if (const Entry* misused = find(optopt)) {
      throw UsageError{spelling(misused->name) + (code == ':' ? " needs a value" : " takes no value")};
    } else {
      const bool letter = optopt > 0 && optopt < help_code;
      throw UsageError{"unknown option " + (letter ? format("-%c", optopt) : argv[optind - 1])};
    }
  }
  return std::vector<std::string>{argv + std::min(optind, argc), argv + argc};
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace dapple::tool
