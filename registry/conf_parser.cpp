#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <utility>

#include "registry/conf.h"
#include "registry/text.h"

namespace dapple::registry {
namespace {

// More than this many diagnoses mean that the file is something else, and would only cost memory.
constexpr size_t max_malformed_lines = 1000;

struct Field {
  std::string text;
  bool quoted = false;
};

using Diagnosis = std::optional<std::string>;

bool is_quote(char character) { return character == '"' || character == '\''; }

Diagnosis take_quoted(std::string_view& rest, std::string& text) {
  const char quote = rest.front();
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == quote) {
      rest.remove_prefix(at + 1);
      if (rest.empty() || rest.front() == ' ' || rest.front() == '#' || is_quote(rest.front())) return {};
      return "text follows a closing quote; check that the quotes are paired";
    }
    if (rest[at] == '\\' && at + 1 < rest.size()) ++at;
    text += rest[at];
  }
  return "a quote is not closed";
}

Diagnosis take_word(std::string_view& rest, std::string& text) {
  text = rest.substr(0, rest.find(' '));
  rest.remove_prefix(text.size());
  if (text.find('"') == std::string::npos) return {};
  return "a quote stands inside a word; check that the quotes are paired";
}

Diagnosis split(std::string_view rest, std::vector<Field>& fields) {
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    if (rest.empty() || rest.front() == '#') return {};
    Field& field = fields.emplace_back();
    field.quoted = is_quote(rest.front());
    if (auto wrong = field.quoted ? take_quoted(rest, field.text) : take_word(rest, field.text)) return wrong;
    if (std::ranges::any_of(field.text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
      return "a field holds a control character; save the file as plain text";
    }
  }
}

// Like stock, accepts anything that starts with the keyword.
bool is_keyword(const Field& field, std::string_view keyword) {
  return lower_case(field.text).starts_with(keyword);
}

std::optional<uint32_t> to_number(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

std::optional<std::pair<uint32_t, uint32_t>> to_version(std::string_view text) {
  const size_t dot = text.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const auto major = to_number(text.substr(0, dot));
  const auto minor = to_number(text.substr(dot + 1));
  if (!major || !minor) return std::nullopt;
  return std::pair{*major, *minor};
}

bool is_provider_version(std::string_view text) {
  const size_t minor = text.rfind('.');
  if (minor == std::string_view::npos || minor == 0) return false;
  const size_t major = text.rfind('.', minor - 1);
  return major != std::string_view::npos && major != 0 && to_version(text.substr(major + 1));
}

std::string with_single_blanks(std::string_view text) {
  std::string result;
  for (const char character : text) {
    if (character != ' ' || (!result.empty() && result.back() != ' ')) result += character;
  }
  if (result.ends_with(' ')) result.pop_back();
  return result;
}

Diagnosis interpret(const std::vector<Field>& fields, Line& line) {
  const std::string count = std::to_string(fields.size()) + (fields.size() == 1 ? " field" : " fields");
  if (fields[0].text.size() >= DAT_NAME_MAX_LENGTH) return "the name is longer than 255 bytes";
  line.key.name = fields[0].text;
  if (fields.size() < 7) return count + "; an entry has 8, on one line";
  if (line.key.name.empty()) return "the name is empty";

  const bool for_kernel = is_keyword(fields[1], "k");
  const auto version =
      for_kernel || is_keyword(fields[1], "u") ? to_version(fields[1].text.substr(1)) : std::nullopt;
  if (!version) return "field 2 must be an API version, such as u2.0 or u1.2";
  std::tie(line.key.major, line.key.minor) = *version;

  line.key.thread_safe = is_keyword(fields[2], "threadsafe");
  if (!line.key.thread_safe && !is_keyword(fields[2], "nonthreadsafe")) {
    return "field 3 must be threadsafe or nonthreadsafe";
  }
  const bool is_default = is_keyword(fields[3], "default");
  if (!is_default && !is_keyword(fields[3], "nondefault")) return "field 4 must be default or nondefault";
  if (fields[4].text.empty()) return "field 5 must name a library";
  if (!is_provider_version(fields[5].text)) return "field 6 must be a provider version, such as dapl.2.0";

  if (fields.size() > 8) {
    return count + (fields[6].quoted ? "; an entry has 8, and a comment starts with #"
                                     : "; quote the adapter parameters");
  }
  // Read as two fields, `mlx4_0 2` would silently lose its port.
  if (fields.size() == 8 && !fields[6].quoted && !fields[7].quoted && to_number(fields[7].text)) {
    return "field 8 looks like a port; quote the adapter parameters";
  }
  line.library = fields[4].text;
  line.instance_data = with_single_blanks(fields[6].text);

  line.use = is_default && !for_kernel ? Line::Use::listed : Line::Use::ignored;
  if (for_kernel) return "the entry is for the kernel's DAT";
  if (!is_default) return "the entry is marked nondefault";
  return {};
}

std::optional<Line> parse_line(std::string_view text) {
  Line line;
  if (text.size() > max_line_length) {
    line.diagnosis = "the line is longer than 64 KiB";
    return line;
  }
  const PlainLine plain = with_plain_characters(text);
  std::vector<Field> fields;
  Diagnosis diagnosis = split(plain.text, fields);
  if (fields.empty()) return std::nullopt;
  if (!diagnosis) {
    diagnosis = interpret(fields, line);
  } else if (fields.size() > 1 && fields[0].text.size() < DAT_NAME_MAX_LENGTH) {
    line.key.name = fields[0].text;
  }
  if (!diagnosis && plain.had_curly_quotes) diagnosis = "curly quotes read as straight ones";
  if (!diagnosis && plain.had_dashes) diagnosis = "typographic dashes read as hyphens";
  line.diagnosis = diagnosis.value_or("");
  return line;
}

}  // namespace

Key Key::from(const DAT_PROVIDER_INFO& info) {
  return {{info.ia_name, strnlen(info.ia_name, sizeof info.ia_name - 1)},
          info.dapl_version_major,
          info.dapl_version_minor,
          info.is_thread_safe != DAT_FALSE};
}

DAT_PROVIDER_INFO Key::info() const {
  DAT_PROVIDER_INFO info{{}, major, minor, thread_safe ? DAT_TRUE : DAT_FALSE};
  name.copy(info.ia_name, sizeof info.ia_name - 1);
  return info;
}

std::vector<Line> parse_conf(std::string_view bytes) {
  const std::string text = with_plain_encoding(bytes);
  std::vector<Line> lines;
  std::map<Key, uint32_t> listed_at;
  size_t malformed = 0;
  uint32_t number = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    ++number;
    auto line = parse_line(std::string_view{text}.substr(start, end - start));
    if (!line) continue;
    line->number = number;
    if (line->use == Line::Use::malformed) {
      if (++malformed > max_malformed_lines) continue;
      if (malformed == max_malformed_lines) line->diagnosis += "; later malformed lines are not reported";
    } else if (line->use == Line::Use::listed) {
      if (const auto [first, is_new] = listed_at.emplace(line->key, number); !is_new) {
        line->use = Line::Use::fallback;
        line->diagnosis = '"' + line->key.name + "\" repeats line " + std::to_string(first->second) +
                          ", which stays in force";
      }
    }
    lines.push_back(std::move(*line));
  }
  return lines;
}

}  // namespace dapple::registry
